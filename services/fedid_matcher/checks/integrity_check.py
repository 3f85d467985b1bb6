"""Running the integrity checks that the authority requests after an inconclusive result.

A random linear combination of all of an agency's ciphertexts is compared with a random probe of small norm.
Valid tiles give a non-match, whatever templates they hold. A tile that is under the wrong key, consists of
noise or is far too large overflows the comparator. The agency can't predict the coefficients, so it can't
make another tile cancel that.
"""

import secrets

import numpy as np

from fedid.errors import FedidError
from fedid.v1.authority_pb2 import JudgeCanaryRequest
from fedid.v1.common_pb2 import OPERATION_IDENTIFY
from fedid.v1.federation_pb2 import Circuit
from fedid_core import limits, wire
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import comparison_circuit, packing, search_circuit
from fedid_core.ckks.circuits.reduction import ResultReducer
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.comparator import PER_RECORD_COMPARATOR
from fedid_core.monitoring.logs import log
from fedid_core.rules.schema import DIMENSIONS
from fedid_core.slot_layout import LANE_COUNT
from fedid_matcher.matcher import Matcher
from fedid_matcher.scheduling.scheduler import MAINTENANCE_OWNER
from fedid_matcher.storage.epochs import LoadedEpoch
from fedid_matcher.storage.galleries import CatalogSnapshot

_COMBINATION_PLANE = "mixture"
# The distance is this plus a score. Valid tiles score a few tenths at most, and a non-match tolerates 2.5.
_COMPARISON_CENTER = 3.8

_random = secrets.SystemRandom()


def run_due_checks(matcher: Matcher) -> float:
    if due_checks := matcher.due_integrity_checks:
        with matcher.scheduler.long_job_queue.acquire_lock(MAINTENANCE_OWNER):
            matcher.workers.scrub_indexes(matcher.get_index_targets())
        for agency, min_version in due_checks.items():
            try:
                with matcher.discard_damaged_tiles():
                    _run_check(matcher, agency, min_version)
            except FedidError as error:  # One agency's missing tile must not delay the others' checks.
                log.info("canary_postponed", agency=agency, reason=error.reason.name)
        matcher.send_heartbeat()
    return limits.HEARTBEAT_INTERVAL_SECONDS


def _run_check(matcher: Matcher, agency: str, min_version: int) -> None:
    epoch = matcher.get_epoch(wire.get_active_epoch(matcher.membership.state).key_tag)
    with epoch.catalog.pin_snapshot({agency: min_version}) as snapshot:
        combination = compute_random_combination(epoch, snapshot)
    with matcher.scheduler.long_job_queue.acquire_lock(agency):
        ciphertext = compare_random_probe(epoch.reducer, combination)
    request = JudgeCanaryRequest(
        agency=agency,
        gallery_version=snapshot.versions[agency],
        key_tag=epoch.reducer.public_key.tag,
        ciphertext=ciphertext.tobytes(),
    )
    with matcher.membership.channel() as authority:
        authority.JudgeCanary(request)


def compute_random_combination(epoch: LoadedEpoch, snapshot: CatalogSnapshot) -> Residues:
    """The result is about as large as one valid ciphertext. No factor is near 0, so every one is tested."""
    max_factor = (len(snapshot.tiles) * len(epoch.planes) + 1) ** -0.5
    evaluator, backend = epoch.reducer.evaluator, epoch.reducer.evaluator.backend
    total = backend.to_device(epoch.reducer.public_key.encrypt_slots([0], packing.TILE_LEVEL))
    for tile in snapshot.tiles:
        for plane in epoch.planes:
            factor = _random.choice((-max_factor, max_factor)) * _random.uniform(0.5, 1)
            total = evaluator.add_multiple(
                total, backend.to_device(epoch.catalog.tile_store.read_plane(tile, plane)), factor
            )
    return backend.to_host(evaluator.rescale_ciphertext(total))


def compare_random_probe(reducer: ResultReducer, combination: Residues) -> Residues:
    key, term_scale = reducer.public_key, PER_RECORD_COMPARATOR.get_term_scale(1)
    probe = {
        _COMBINATION_PLANE: np.array([_random.gauss(0, 0.5 / DIMENSIONS**0.5) for _ in range(DIMENSIONS)])
    }
    term = Circuit.Term(weights=[Circuit.Weight(score=_COMBINATION_PLANE, rows=[term_scale])])
    query = comparison_circuit.EncryptedQuery(
        key.tag,
        OPERATION_IDENTIFY,
        Circuit(
            scores=[Circuit.Score(name=_COMBINATION_PLANE, plane=_COMBINATION_PLANE)],
            outputs=[Circuit.Output(comparisons=[Circuit.Comparison(terms=[term])], without_photo=[False])],
        ),
        packing.encrypt_probe(key, OPERATION_IDENTIFY, [probe], [_COMBINATION_PLANE]),
        packing.encrypt_centers(key, [np.array([_COMPARISON_CENTER * term_scale])], PER_RECORD_COMPARATOR),
    )
    all_lanes_mask = np.array([np.ones((1, LANE_COUNT)), np.zeros((1, LANE_COUNT))], bool)
    block = search_circuit.MaskedBlock({_COMBINATION_PLANE: Diagonals.from_tile(combination)}, all_lanes_mask)
    ((indicators,),) = search_circuit.compute_indicators(reducer.evaluator, query, [[block]])
    return reducer.reduce_per_record([reducer.evaluator.backend.to_host(indicators)])
