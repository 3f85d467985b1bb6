"""An evaluation as JSON, as tables and as one self-contained HTML page. None of them names a person."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

from fedid_core.rules.schema import Mode
from fedid_training.encoded_dataset import EncodedDataset
from fedid_training.evaluation import ranking
from fedid_training.evaluation.encrypted_comparison import EncryptedComparisonResult
from fedid_training.evaluation.evaluate import BundleEvaluation, ModeEvaluation
from fedid_training.evaluation.rate_estimate import RateEstimate, format_percent

_ERROR_RATE_TITLES = {
    "verify_fnmr": "Verify FNMR",
    "verify_fmr": "Verify FMR",
    "search_fnir": "Search FNIR",
    "search_fpir": "Search FPIR",
    "refused": "Refused",
}
_FALSE_CLAIM_TITLES = {
    "stolen_details_fmr": "Stolen details",
    "false_name_fmr": "False name",
    "false_family_name_fmr": "False family name",
    "false_given_name_fmr": "False given name",
    "given_name_alone_fmr": "Given name alone",
    "false_birth_date_fmr": "False birth date",
    "birth_date_slip_fmr": "One-digit slip in the birth date",
}
_REVIEW_TITLES = {
    "verify_fnmr_with_review": "Verify misses left",
    "search_fnir_with_review": "Search misses left",
    "verify_review_rate": "Strangers' Verifies reviewed",
    "search_review_rate": "Strangers' searches reviewed",
    "stolen_details_review_rate": "Stolen details reviewed",
}
_FINDING_TITLES = {"same": "The same, found to agree", "different": "Different, found to differ"}
_GROUP_TITLES = {
    "verify_fnmr": "Verify FNMR",
    "refused": "Refused",
    "stolen_details_fmr": "Stolen details FMR",
}
_CSS = (
    "body{font:15px system-ui;max-width:72rem;margin:2rem auto;padding:0 1rem}svg{width:100%;height:auto}"
    "table{border-collapse:collapse}th,td{border-bottom:1px solid #ccc;padding:.3rem .8rem;text-align:left}"
)


@dataclass(frozen=True)
class ReportSection:
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class EvaluationReport:
    model_name: str
    gallery: EncodedDataset
    probes: EncodedDataset
    evaluation: BundleEvaluation
    encrypted: Mapping[Mode, EncryptedComparisonResult] = field(default_factory=dict)

    def as_json(self) -> dict[str, object]:
        return {
            "model": self.model_name,
            "modes": {
                mode.value: _serialize_mode_evaluation(result)
                for mode, result in self.evaluation.modes.items()
            },
            "findings": {
                name.value: _serialize_rates(rates) for name, rates in self.evaluation.findings.items()
            },
            "groups": {
                name: {"people": group.person_count, **_serialize_rates(group.error_rates)}
                for name, group in self.evaluation.groups.items()
            },
            "failures_to_enrol": dict(self.gallery.rejection_counts),
            "failures_to_probe": dict(self.probes.rejection_counts),
            "encrypted": {mode.value: result.as_json() for mode, result in self.encrypted.items()},
        }

    def build_sections(self) -> list[ReportSection]:
        modes = {mode.value: result.rates for mode, result in self.evaluation.modes.items()}
        findings = {name.value: rates for name, rates in self.evaluation.findings.items()}
        groups = {
            f"{name} ({group.person_count:,})": group.error_rates
            for name, group in self.evaluation.groups.items()
        }
        sections = [
            _build_rates_section(
                "At the bundle's thresholds, with refusals as misses (95% intervals)",
                _ERROR_RATE_TITLES,
                modes,
            ),
            _build_rates_section("False claims that Verify accepts", _FALSE_CLAIM_TITLES, modes),
            _build_rates_section("With review", _REVIEW_TITLES, modes),
            _build_rates_section("Findings that are right", _FINDING_TITLES, findings, "Field"),
            _build_rates_section(
                "`score` mode by group, with impostors from the same group",
                _GROUP_TITLES,
                groups,
                "Group (people)",
            ),
            _build_rates_section(
                "The paper's figures: each mode's ranking score, on usable rows", ranking.METRIC_TITLES, modes
            ),
            ReportSection(
                "Rows that were refused",
                ("Table", "Usable", "Refused", "Reasons"),
                [
                    _build_rejections_row("gallery", self.gallery),
                    _build_rejections_row("probes", self.probes),
                ],
            ),
        ]
        return [section for section in sections + self._build_encrypted_sections() if section.rows]

    def as_html(self) -> str:
        from fedid_training.evaluation.plots import render_curves_svg

        def render_row(tag: str, cells: Sequence[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>\n"

        tables = "".join(
            f"<h2>{escape(section.title)}</h2>\n<table>\n{render_row('th', section.headings)}"
            f"{''.join(render_row('td', cells) for cells in section.rows)}</table>\n"
            for section in self.build_sections()
        )
        curves = render_curves_svg({mode: result.ranking for mode, result in self.evaluation.modes.items()})
        title = escape(f"Accuracy of {self.model_name}")
        return (
            f'<!doctype html>\n<html lang="en"><meta charset="utf-8"><title>{title}</title>'
            f"<style>{_CSS}</style>\n<h1>{title}</h1>\n{curves}{tables}</html>\n"
        )

    def _build_encrypted_sections(self) -> list[ReportSection]:
        rows = {}
        counts = []
        for mode, result in self.encrypted.items():
            rows[f"{mode.value}, plaintext"] = result.plaintext.rates
            rows[f"{mode.value}, ciphertext"] = result.ciphertext.rates
            pairs = (result.pairs, result.in_band, result.differ_in_band, result.differ_outside_band)
            counts.append(
                (mode.value, *(f"{count:,}" for count in pairs), f"{result.largest_score_error:.1e}")
            )
        headings = (
            "Mode",
            "Pairs",
            "In the soft band",
            "Differ in it",
            "Differ outside",
            "Largest score error",
        )
        return [
            _build_rates_section("The same pairs in the clear and under CKKS", ranking.METRIC_TITLES, rows),
            ReportSection("Encrypted decisions against the plain rule", headings, counts),
        ]


def _serialize_rates(rates: Mapping[str, RateEstimate]) -> dict[str, object]:
    return {
        **{name: rate.value for name, rate in rates.items()},
        "intervals": {name: [rate.lower_bound, rate.upper_bound] for name, rate in rates.items()},
        "trials": {name: rate.trial_count for name, rate in rates.items()},
    }


def _serialize_mode_evaluation(result: ModeEvaluation) -> dict[str, object]:
    # A refused search has no true matches and no false matches.
    search_defaults = {
        "search_refused": "search_fnir" not in result.rates,
        "search_fnir": 1.0,
        "search_fpir": 0.0,
    }
    return {
        **search_defaults,
        "records": result.record_count,
        "probes": result.probe_count,
        **_serialize_rates(result.rates),
    }


def _build_rates_section(
    title: str,
    column_titles: Mapping[str, str],
    results: Mapping[str, Mapping[str, RateEstimate]],
    row_heading: str = "Mode",
) -> ReportSection:
    def format_cell(name: str, rates: Mapping[str, RateEstimate]) -> str:
        is_refused = name.startswith("search") and "search_fnir" not in rates
        return str(rates.get(name, "refused: gallery too large" if is_refused else "not measured"))

    rows = [
        (label, *(format_cell(name, rates) for name in column_titles))
        for label, rates in results.items()
        if rates.keys() & column_titles.keys()
    ]
    return ReportSection(title, (row_heading, *column_titles.values()), rows)


def _build_rejections_row(table_name: str, dataset: EncodedDataset) -> tuple[str, ...]:
    rejected_count = dataset.rejection_counts.total()
    reasons = ", ".join(f"{reason} {count}" for reason, count in dataset.rejection_counts.most_common())
    return (
        table_name,
        f"{len(dataset):,}",
        f"{rejected_count:,} ({format_percent(rejected_count / (rejected_count + len(dataset)))})",
        reasons,
    )
