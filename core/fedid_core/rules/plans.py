"""Derives what one check computes from a bundle's rules. It is pure, so every party derives the same plan.

A check evaluates the match condition and, if the caller requested them, the review condition and the grades
for findings, in that order. A Search or an Identify has one output per condition. A Verify's score is
replicated in every row of its lane, so it has a single output, in which row r evaluates condition r.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import AuthorizeRequest
from fedid.v1.common_pb2 import OPERATION_VERIFY, Operation
from fedid.v1.federation_pb2 import Circuit, ThresholdName
from fedid_core import wire
from fedid_core.comparator import Comparator, Floats
from fedid_core.rules.conditions import NO_PHOTO, Condition, Term
from fedid_core.rules.schema import MatchCriteria, MatchRules, Mode, ModeRule
from fedid_core.slot_layout import SEARCH_BATCH_SIZE, get_verify_batch_size

_ZERO_TERM = Term(weights={}, centre=0)


@dataclass(frozen=True)
class PlannedCondition:
    """A condition, and whether it is evaluated for records without a photo."""

    condition: Condition
    applies_without_photo: bool


@dataclass(frozen=True)
class CheckPlan:
    """The plan for one kind of check. `record_count` is the number of records searched; Verify ignores it."""

    rules: MatchRules
    operation: Operation.ValueType
    mode: Mode
    review: bool = False
    findings: bool = False

    @classmethod
    def from_request(cls, rules: MatchRules, request: AuthorizeRequest | ThresholdName) -> "CheckPlan":
        """Build the plan, or raise FedidError if `rules` don't support the request."""
        plan = cls(rules, request.operation, wire.decode_mode(request.mode), request.review, request.findings)
        if plan.mode.is_lead and plan.operation == OPERATION_VERIFY:
            raise FedidError(
                Reason.FIELD_INVALID, f"{plan.mode.value} mode is for searches, and verifies nobody.", "mode"
            )
        if plan.mode not in rules.modes:
            raise _build_missing_rule_error(f"the mode {plan.mode.value}", "mode")
        if plan.operation == OPERATION_VERIFY:
            plan._require_family_name_rule()
        if plan.review and not all(criteria.review for criteria in plan._list_criteria()):
            raise _build_missing_rule_error("reviews in this mode", "review")
        if plan.findings and not rules.grades:
            raise _build_missing_rule_error("findings", "findings")
        return plan

    @property
    def rule(self) -> ModeRule:
        return self.rules.modes[self.mode]

    @property
    def comparator(self) -> Comparator:
        return wire.get_comparator(self.operation)

    def list_score_names(self, record_count: int) -> list[str]:
        """Return the names of the scores that the probe contains, in order."""
        used_names = {
            name for planned in self.list_conditions(record_count) for name in planned.condition.score_names
        }
        return [name for name in self.rules.scores if name in used_names]

    @property
    def max_batch_size(self) -> int:
        """The maximum number of probes in one batch."""
        return (
            get_verify_batch_size(len(self.list_score_names(0)))
            if self.operation == OPERATION_VERIFY
            else SEARCH_BATCH_SIZE
        )

    @property
    def covers_records_without_photo(self) -> bool:
        return all(
            any(planned.applies_without_photo for planned in self._select_conditions(criteria))
            for criteria in self._list_criteria()
        )

    def get_tier_limit(self, record_count: int) -> int:
        return 0 if self.operation == OPERATION_VERIFY else self.rule.get_tier(record_count).up_to

    def list_conditions(self, record_count: int) -> list[PlannedCondition]:
        is_verify = self.operation == OPERATION_VERIFY
        return self._select_conditions(self.rule.verify if is_verify else self.rule.get_tier(record_count))

    def build_circuit(self, record_count: int) -> tuple[Circuit, list[Floats]]:
        """Return the circuit and the centres of its terms. See `compile_circuit`."""
        conditions = self.list_conditions(record_count)
        outputs = (
            [conditions] if self.operation == OPERATION_VERIFY else [[planned] for planned in conditions]
        )
        return compile_circuit(self.rules, self.list_score_names(record_count), outputs, self.comparator)

    def _require_family_name_rule(self) -> None:
        """Findings grade the name in every mode, so they need a family name rule even in `face` mode."""
        unverifiable_modes = self.rules.unverifiable_modes
        if self.mode in unverifiable_modes or (self.findings and unverifiable_modes):
            raise FedidError(
                Reason.RULE_MISSING,
                f"The federation's rules don't test the family name, so this Verify in {self.mode.value} "
                "mode is refused. The operator must run `fedid rules upgrade` on the authority's rules file "
                "or, with clip, `fedid migrate start sface`.",
                "mode" if self.mode in unverifiable_modes else "findings",
            )

    def _list_criteria(self) -> Sequence[MatchCriteria]:
        return [self.rule.verify] if self.operation == OPERATION_VERIFY else self.rule.search

    def _select_conditions(self, criteria: MatchCriteria) -> list[PlannedCondition]:
        is_photo_optional = not self.mode.needs_photo
        conditions = [PlannedCondition(criteria.match, is_photo_optional)]
        if self.review and criteria.review:
            conditions.append(
                PlannedCondition(
                    criteria.review, is_photo_optional or NO_PHOTO in criteria.review.score_names
                )
            )
        if self.findings:
            conditions += [PlannedCondition(grade.condition, True) for grade in self.rules.grades]
        return conditions


def _build_missing_rule_error(feature: str, field: str) -> FedidError:
    message = f"The federation's bundle has no rule for {feature}. Ask without, or use the sface bundle."
    return FedidError(Reason.RULE_MISSING, message, field)


def compile_circuit(
    rules: MatchRules,
    score_names: Sequence[str],
    outputs: Sequence[Sequence[PlannedCondition]],
    comparator: Comparator,
) -> tuple[Circuit, list[Floats]]:
    """Split each output's rows into weights, which the matcher sees, and centres, which it gets encrypted.

    Return the circuit, and an array of centres for each term in the circuit's order. The weights and the
    centres are scaled to the comparator's units.
    """
    circuit = Circuit(
        scores=[Circuit.Score(name=name, plane=rules.scores[name].plane) for name in score_names]
    )
    centres = []
    for rows in outputs:
        output = circuit.outputs.add(without_photo=[row.applies_without_photo for row in rows])
        conditions = [row.condition for row in rows]
        term_scales = np.array(
            [comparator.get_term_scale(len(condition.comparisons)) for condition in conditions]
        )
        for comparison_index in range(max(len(condition.comparisons) for condition in conditions)):
            comparison = output.comparisons.add()
            for terms in _iterate_terms(conditions, comparison_index):
                weights = comparison.terms.add().weights
                for score in sorted({score for term in terms for score in term.weights}):
                    weights.add(
                        score=score, rows=term_scales * [term.weights.get(score, 0) for term in terms]
                    )
                centres.append(term_scales * [term.centre for term in terms])
    return circuit, centres


def _iterate_terms(conditions: Sequence[Condition], comparison_index: int) -> Iterator[list[Term]]:
    """Yield each term across the rows. A row with one comparison repeats it, which squares its indicator."""
    comparisons = [
        condition.comparisons[min(comparison_index, len(condition.comparisons) - 1)]
        for condition in conditions
    ]
    for term_index in range(max(map(len, comparisons))):
        yield [terms[term_index] if term_index < len(terms) else _ZERO_TERM for terms in comparisons]


def count_terms(circuit: Circuit) -> int:
    return sum(len(comparison.terms) for output in circuit.outputs for comparison in output.comparisons)
