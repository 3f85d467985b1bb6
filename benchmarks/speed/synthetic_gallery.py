"""An encrypted gallery of any size in a directory, for timing the matcher's circuit without a federation.

Encrypting a million records would take longer than every measurement together, so tiles repeat: all but
one are drawn from a small pool of nonmated records, and equal full blocks are hard links to the same files.
Every tile still has its own deleted records and records without a photo, so every block has its own masks.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from fedid.v1.common_pb2 import OPERATION_SEARCH, OPERATION_VERIFY, Operation
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.circuits import matrix_product, packing
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.ckks.scheme import keys
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.rules.conditions import Condition
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import DIMENSIONS, MatchRules, Mode, Plane, Templates
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT
from fedid_matcher.index import block_planning
from fedid_matcher.index.blocks import IndexBlock
from fedid_matcher.storage.galleries import CatalogSnapshot, TileLanes
from fedid_matcher.storage.tiles import DuckDbTileStore, TileName
from fedid_training.harness.circuit import build_encrypted_query, get_ephemeral_keys

AGENCIES = ("bank", "dmv", "passport")
ENROLLED_LANE = 77

_RULES_PATH = Path(__file__).parents[2] / "models/fedid_models/bundles/sface/rules.json"
_NONMATED_TILE_COUNT = 4
_ENROLLED_REVISION = "enrolled"
_NO_PHOTO_FRACTION, _DELETED_FRACTION = 0.02, 0.01


@dataclass(frozen=True)
class SyntheticGallery:
    """Picklable, so that a child process can search the gallery."""

    directory: Path
    public_key: bytes
    snapshot: CatalogSnapshot
    enrolled_tile: TileName
    queries: Mapping[tuple[str, bool], EncryptedQuery]
    """By the check's name, and by whether the probe is of the enrolled person."""

    @property
    def index_directory(self) -> Path:
        return self.directory / f"index-{len(self.snapshot.tiles)}"

    def read_tile(self, tile: TileName, plane: Plane) -> Residues:
        return DuckDbTileStore(self.directory).read_plane(TileName("pool", 0, tile.revision), plane)

    def load_keys(self) -> keys.EvaluationKeys:
        return keys.open_evaluation_keys(self.directory / keys.EVALUATION_KEYS_FILE)


@cache
def _load_rules() -> MatchRules:
    return MatchRules.model_validate_json(_RULES_PATH.read_text())


def _draw_probe(seed: int) -> Templates:
    """An orthonormal vector for each score, so that a record can be given any scores against it."""
    names = list(_load_rules().scores)
    vectors = np.linalg.qr(np.random.default_rng(seed).normal(size=(DIMENSIONS, len(names))))[0].T
    return dict(zip(names, vectors, strict=True))


def _build_matching_record(probe: Templates, conditions: Sequence[Condition]) -> Templates:
    rules, random = _load_rules(), np.random.default_rng(0)
    candidates = {name: random.uniform(*score.range, 1_000_000) for name, score in rules.scores.items()}
    best = np.min([condition.compute_margin(candidates) for condition in conditions], axis=0).argmax()
    record = {plane: np.zeros(DIMENSIONS) for plane in rules.planes}
    for name, score in rules.scores.items():
        record[score.plane] += candidates[name][best] * probe[name]
    return record


@cache
def _write_keys_and_tiles(directory: Path) -> None:
    rules, (secret, public), random = _load_rules(), get_ephemeral_keys(), np.random.default_rng(0)
    with (directory / keys.EVALUATION_KEYS_FILE).open("wb") as file:
        file.writelines(key.tobytes() for key in secret.generate_evaluation_keys())
    rule = rules.modes[Mode.SCORE]
    conditions = [rule.verify.match, *(criteria.match for criteria in rule.search)]
    for revision in (*map(str, range(_NONMATED_TILE_COUNT)), _ENROLLED_REVISION):
        vectors = random.normal(0, 0.5 / DIMENSIONS**0.5, (LANE_COUNT, len(rules.planes), DIMENSIONS))
        records: dict[int, Templates] = {
            lane: dict(zip(rules.planes, planes, strict=True)) for lane, planes in enumerate(vectors)
        }
        if revision == _ENROLLED_REVISION:
            records[ENROLLED_LANE] = _build_matching_record(_draw_probe(1), conditions)
        ciphertexts = dict(
            zip(rules.planes, packing.encrypt_tile(public, records, rules.planes), strict=True)
        )
        DuckDbTileStore(directory).write_tile(TileName("pool", 0, revision), [], ciphertexts)


def _draw_lanes(random: np.random.Generator) -> TileLanes:
    lanes, draws = TileLanes([]), random.random(LANE_COUNT)
    draws[ENROLLED_LANE] = 1
    lanes.masks[0] = draws >= _NO_PHOTO_FRACTION + _DELETED_FRACTION
    lanes.masks[1] = draws < _NO_PHOTO_FRACTION
    return lanes


def create_gallery(directory: Path, record_count: int) -> SyntheticGallery:
    """Assign the tiles to three agencies round-robin. Galleries of several sizes may share `directory`."""
    _write_keys_and_tiles(directory)
    rules, random = _load_rules(), np.random.default_rng(record_count)
    positions = [divmod(number, len(AGENCIES)) for number in range(-(-record_count // LANE_COUNT))]
    tiles = [
        TileName(AGENCIES[agency], number, str(number % _NONMATED_TILE_COUNT)) for number, agency in positions
    ]
    tiles[-1] = tiles[-1]._replace(revision=_ENROLLED_REVISION)

    def build_query(operation: Operation.ValueType, review: bool, is_enrolled: bool) -> EncryptedQuery:
        decisions = CheckPlan(rules, operation, Mode.SCORE, review).list_conditions(record_count)
        outputs = [decisions] if operation == OPERATION_VERIFY else [[decision] for decision in decisions]
        return build_encrypted_query(rules, operation, outputs, [_draw_probe(1 if is_enrolled else 2)])

    checks = {
        "search": (OPERATION_SEARCH, False),
        "review": (OPERATION_SEARCH, True),
        "verify": (OPERATION_VERIFY, False),
    }
    queries = {
        (name, is_enrolled): build_query(*options, is_enrolled)
        for name, options in checks.items()
        for is_enrolled in (True, False)
    }
    snapshot = CatalogSnapshot({}, {tile: _draw_lanes(random) for tile in sorted(tiles)})
    return SyntheticGallery(directory, get_ephemeral_keys()[1].data, snapshot, tiles[-1], queries)


def link_full_blocks(gallery: SyntheticGallery, evaluator: Evaluator) -> None:
    """Build each distinct full block once, and link its repeats. `GalleryIndex` builds the other blocks."""
    tiles, built = gallery.snapshot.tiles, dict[tuple[str, ...], Path]()
    baby_steps = matrix_product.choose_baby_step_count(ROW_COUNT, block_planning.get_block_width(len(tiles)))
    for group in (group for group in block_planning.group_tiles(tiles) if len(group) == ROW_COUNT):
        block = IndexBlock.create_block(gallery.index_directory, evaluator, group, 0, baby_steps)
        original = built.setdefault(tuple(tile.revision for tile in group), block.directory)
        if original == block.directory:
            for plane in gallery.queries["review", True].planes:
                list(block.build_plane(plane, gallery.read_tile))
        else:
            for path in original.glob("*.npy"):
                os.link(path, block.directory / path.name)
