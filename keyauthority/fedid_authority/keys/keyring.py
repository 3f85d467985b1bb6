"""Stores the keys of each epoch in its own directory. Secret keys are encrypted at rest."""

import threading
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid.v1.federation_pb2 import Epoch
from fedid_authority.keys.secret_key import SecretKey
from fedid_core.ckks.scheme import keys, residues
from fedid_core.ckks.scheme.context import OPENFHE_VERSION
from fedid_core.ckks.scheme.keys import PublicKey
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret


@dataclass(frozen=True)
class EpochKeys:
    descriptor: Epoch
    public_key: PublicKey
    secret_key: SecretKey
    directory: Path


class Keyring:
    def __init__(self, directory: Path, root_secret: RootSecret) -> None:
        self._directory, self._root_secret = directory, root_secret
        self.lock = threading.Lock()
        """Hold it while changing the epochs, so that a new key isn't deleted before the state lists it."""
        self._epochs = {
            path.parent.name: self._load_keys(path.parent) for path in directory.glob("*/epoch.pb")
        }

    def __contains__(self, key_tag: object) -> bool:
        return key_tag in self._epochs

    def __getitem__(self, key_tag: str) -> EpochKeys:
        if epoch := self._epochs.get(key_tag):
            return epoch
        raise FedidError(Reason.EPOCH_CHANGED, "The keys were rotated during this request. Try again.")

    def _load_keys(self, directory: Path) -> EpochKeys:
        descriptor = Epoch.FromString((directory / "epoch.pb").read_bytes())
        public_key = keys.load_public_key(descriptor)
        secret_key_bytes = self._root_secret.unseal_data(
            (directory / "secret.sealed").read_bytes(), f"secret key {descriptor.key_tag}"
        )
        return EpochKeys(descriptor, public_key, SecretKey.from_bytes(secret_key_bytes), directory)

    def generate_keys(self, epoch_number: int, encoder_digest: str) -> str:
        secret_key, public_key = SecretKey.generate_key_pair()
        directory = self._directory / public_key.tag
        with (
            files.replace_file(directory / keys.EVALUATION_KEYS_FILE) as temporary_path,
            temporary_path.open("wb") as file,
        ):
            file.writelines(key.data for key in secret_key.generate_evaluation_keys())
        descriptor = Epoch(
            number=epoch_number,
            key_tag=public_key.tag,
            codec=residues.get_codec_name(),
            openfhe_version=OPENFHE_VERSION,
            encoder_digest=encoder_digest,
            public_key=public_key.data,
            evaluation_keys_digest=files.hash_file(directory / keys.EVALUATION_KEYS_FILE),
        )
        files.write_file(
            directory / "secret.sealed",
            self._root_secret.seal_data(secret_key.to_bytes(), f"secret key {public_key.tag}"),
        )
        files.write_file(directory / "epoch.pb", descriptor.SerializeToString())
        self._epochs[public_key.tag] = EpochKeys(descriptor, public_key, secret_key, directory)
        return public_key.tag

    def delete_keys_except(self, key_tags: Collection[str]) -> None:
        for directory in list(self._directory.glob("*")):
            if directory.name not in key_tags:
                self._epochs.pop(directory.name, None)
                files.remove_path(directory / "epoch.pb")
                files.remove_path(directory)
