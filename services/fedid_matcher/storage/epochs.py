"""Loading an epoch. Each has a directory with its keys, tiles, manifests and index."""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import GetEvaluationKeysRequest
from fedid_core.ckks.arithmetic.evaluator import Evaluator
from fedid_core.ckks.backends import Device, get_backend
from fedid_core.ckks.circuits.reduction import ResultReducer
from fedid_core.ckks.scheme import keys
from fedid_core.rules.schema import Plane
from fedid_core.storage import files
from fedid_core.transport.authority_client import AuthorityClient
from fedid_matcher.storage.galleries import GalleryCatalog
from fedid_matcher.storage.tile_cache import TileCache

_DOWNLOAD_TIMEOUT_SECONDS = 1800


@dataclass(frozen=True)
class LoadedEpoch:
    reducer: ResultReducer
    catalog: GalleryCatalog
    planes: tuple[Plane, ...]
    default_planes: frozenset[Plane]
    tile_cache: TileCache


_evaluators: WeakValueDictionary[Path, Evaluator] = WeakValueDictionary()


def get_evaluator(epoch_directory: Path, device: Device) -> Evaluator:
    """An epoch's keys take 500 MB, so a process shares one evaluator for each epoch."""
    if (evaluator := _evaluators.get(epoch_directory)) is None:
        evaluation_keys = keys.open_evaluation_keys(epoch_directory / keys.EVALUATION_KEYS_FILE)
        evaluator = _evaluators[epoch_directory] = Evaluator(evaluation_keys, get_backend(device))
    return evaluator


def load_epoch(
    membership: AuthorityClient, epoch_directory: Path, catalog: GalleryCatalog, device: Device
) -> LoadedEpoch:
    """Download the evaluation keys, unless `epoch_directory` has a copy with the expected digest."""
    epoch, path = membership.fetch_epoch(epoch_directory.name), epoch_directory / keys.EVALUATION_KEYS_FILE
    public_key = keys.load_public_key(epoch)
    if not path.exists() or files.hash_file(path) != epoch.evaluation_keys_digest:
        with files.replace_file(path) as temporary_path, membership.channel() as authority:
            parts = authority.GetEvaluationKeys(
                GetEvaluationKeysRequest(key_tag=epoch.key_tag), timeout=_DOWNLOAD_TIMEOUT_SECONDS
            )
            with temporary_path.open("wb") as file:
                file.writelines(part.chunk for part in parts)
            if files.hash_file(temporary_path) != epoch.evaluation_keys_digest:
                raise FedidError(
                    Reason.DATA_CORRUPT, "The authority's evaluation keys are damaged. Rotate the keys."
                )
    reducer = ResultReducer(public_key, get_evaluator(epoch_directory, device))
    tile_cache = TileCache(catalog.tile_store)
    return LoadedEpoch(reducer, catalog, tuple(epoch.planes), frozenset(epoch.default_planes), tile_cache)
