"""Building keys, galleries and queries without a federation, and running the circuit on them."""

import tempfile
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fedid.errors import FedidError, Reason
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, Operation
from fedid_authority.keys.secret_key import SecretKey
from fedid_core import decoding, wire
from fedid_core.ckks.arithmetic.evaluator import Ciphertext, Evaluator, get_level
from fedid_core.ckks.backends import get_backend
from fedid_core.ckks.backends.interface import Diagonals
from fedid_core.ckks.circuits import matrix_product, packing
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.ckks.circuits.reduction import ResultReducer
from fedid_core.ckks.scheme.keys import EVALUATION_KEY_IDS, PublicKey
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.comparator import Floats
from fedid_core.concurrency import parallel_map
from fedid_core.rules.conditions import Condition
from fedid_core.rules.plans import PlannedCondition, compile_circuit
from fedid_core.rules.schema import MatchRules, Plane, Templates
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT
from fedid_matcher.index import block_planning
from fedid_matcher.index.blocks import IndexBlock
from fedid_matcher.index.gallery_index import GalleryIndex, IndexTarget
from fedid_matcher.index.score_packing import MatchIndicators
from fedid_matcher.storage.scope import Scope
from fedid_matcher.storage.tiles import TileName


@cache
def get_ephemeral_keys() -> tuple[SecretKey, PublicKey]:
    return SecretKey.generate_key_pair()


@cache
def get_ephemeral_reducer() -> ResultReducer:
    secret_key, public_key = get_ephemeral_keys()
    keys = dict(zip(EVALUATION_KEY_IDS, secret_key.generate_evaluation_keys(), strict=True))
    return ResultReducer(public_key, Evaluator(keys, get_backend("auto")))


class InMemoryGallery:
    """Templates grouped into tiles. A tile's plane is encrypted each time that it is read."""

    def __init__(self, records: Sequence[Templates]) -> None:
        self._records = records
        self.tiles = [TileName("gallery", number, "0") for number in range(-(-len(records) // LANE_COUNT))]

    def _get_tile_records(self, tile: TileName) -> Sequence[Templates]:
        return self._records[tile.number * LANE_COUNT : (tile.number + 1) * LANE_COUNT]

    def read_plane(self, tile: TileName, plane: Plane) -> Residues:
        encrypted: Residues = packing.encrypt_tile(
            get_ephemeral_keys()[1], dict(enumerate(self._get_tile_records(tile))), [plane]
        )[0]
        return encrypted

    @property
    def scope(self) -> Scope:
        """The scope that includes every record, and treats each as having a photo."""
        return {
            tile: np.arange(LANE_COUNT) < [[len(self._get_tile_records(tile))], [0]] for tile in self.tiles
        }


def build_encrypted_query(
    rules: MatchRules,
    operation: Operation.ValueType,
    outputs: Sequence[Sequence[PlannedCondition]],
    probes: Sequence[Templates],
) -> EncryptedQuery:
    """Build the query that the authority and a node would send. Several `probes` form a batch."""
    key, comparator, is_batched = get_ephemeral_keys()[1], wire.get_comparator(operation), len(probes) > 1
    used_scores = {name for rows in outputs for row in rows for name in row.condition.score_names}
    scores = [name for name in rules.scores if name in used_scores]
    circuit, centers = compile_circuit(rules, scores, outputs, comparator)
    probe = packing.encrypt_probe(key, operation, probes, scores)
    return EncryptedQuery(
        key.tag, operation, circuit, probe, packing.encrypt_centers(key, centers, comparator), is_batched
    )


def build_index_and_search(
    gallery_index: GalleryIndex, query: EncryptedQuery, scope: Scope, tiles: Collection[TileName]
) -> MatchIndicators:
    """Search as the matcher does: first build the missing blocks that make the search faster."""
    while gallery_index.build_missing_blocks(query.planes, scope, IndexTarget(frozenset(tiles))):
        pass
    return gallery_index.compute_indicators(query, scope)


def compute_encrypted_decisions(
    rules: MatchRules, condition: Condition, records: Sequence[Templates], probes: Sequence[Templates]
) -> NDArray[np.bool_]:
    """Return Identify's match decisions, with shape (probes, records)."""
    gallery, secret_key, reducer = InMemoryGallery(records), get_ephemeral_keys()[0], get_ephemeral_reducer()
    decisions = np.zeros((len(probes), len(gallery.tiles), LANE_COUNT), bool)
    with tempfile.TemporaryDirectory() as directory:
        gallery_index = GalleryIndex(Path(directory), reducer.evaluator, gallery.read_plane)
        for probe_index, probe in enumerate(probes):
            query = build_encrypted_query(
                rules, OPERATION_IDENTIFY, [[PlannedCondition(condition, False)]], [probe]
            )
            indicators = build_index_and_search(gallery_index, query, gallery.scope, gallery.tiles)
            for ciphertext, rows in zip(
                reducer.reduce_outputs(query, indicators.by_output), indicators.tiles_by_row, strict=True
            ):
                if (bits := decoding.decode_record_bits(secret_key.decrypt_slots(ciphertext))) is None:
                    raise FedidError(Reason.INCONCLUSIVE, "A score left the comparator's range.")
                for row, tile in rows.items():
                    decisions[probe_index, tile.number] = bits.reshape(ROW_COUNT, LANE_COUNT)[row]
    return decisions.reshape(len(probes), -1)[:, : len(records)]


def decrypt_scores(block: Diagonals, rotated_probe: Sequence[Ciphertext]) -> Floats:
    evaluator = get_ephemeral_reducer().evaluator
    ((scores,),) = matrix_product.compute_partial_scores(evaluator, [([block], rotated_probe)], ROW_COUNT)
    slots = get_ephemeral_keys()[0].decrypt_slots(
        evaluator.backend.to_host(evaluator.relinearize_product(scores, rescale=True))
    )
    return slots.real / matrix_product.compute_score_gain(block, get_level(scores))


def compute_encrypted_scores(
    rules: MatchRules, records: Sequence[Templates], probes: Sequence[Templates]
) -> dict[str, Floats]:
    """Return each score with shape (probes, records). No party can decrypt scores, but this key can."""
    _, public_key = get_ephemeral_keys()
    gallery, evaluator = InMemoryGallery(records), get_ephemeral_reducer().evaluator

    def score_probe(diagonals: Diagonals, name: str, probe: Templates) -> Floats:
        (encrypted,) = packing.encrypt_probe(public_key, OPERATION_IDENTIFY, [probe], [name])
        rotated = matrix_product.rotate_probe(
            evaluator, evaluator.backend.to_device(encrypted), diagonals.baby_step_count
        )
        return decrypt_scores(diagonals, rotated)

    def score_block(tiles: block_planning.BlockTiles, name: str) -> Floats:
        plane = rules.scores[name].plane
        with tempfile.TemporaryDirectory() as directory:
            block = IndexBlock.create_block(
                Path(directory),
                evaluator,
                tiles,
                0,
                matrix_product.choose_baby_step_count(block_planning.get_block_width(len(tiles)), ROW_COUNT),
            )
            for _ in block.build_plane(plane, gallery.read_plane):
                pass
            return np.array(parallel_map(lambda probe: score_probe(block.planes[plane], name, probe), probes))

    groups = block_planning.group_tiles(gallery.tiles)
    return {
        name: np.hstack([score_block(tiles, name) for tiles in groups])[:, : len(records)]
        for name in rules.scores
    }
