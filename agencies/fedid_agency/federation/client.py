"""A cache of the keys and rules that the node fetches from the authority."""

import hmac
import threading
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

from fedid.v1.authority_pb2 import AuthorizeRequest, GetLookupKeyRequest, GetRulesRequest
from fedid_agency.encoding.bundle_registry import BundleRegistry
from fedid_agency.encoding.pool import EncoderPool
from fedid_agency.federation.peers import PeerConnections
from fedid_agency.settings import AgencySettings
from fedid_core import signing, wire
from fedid_core.ckks.scheme.keys import PublicKey
from fedid_core.rules.schema import MatchRules, Plane
from fedid_models.bundles.bundle import EncoderModel

# No UTF-8 text contains this byte, so a document number's handle never equals a record id's.
_DOCUMENT_HANDLE_PREFIX = b"\xff"


@dataclass(frozen=True)
class CachedEpoch:
    """An epoch's public key, and the encoder and planes of the templates that it encrypts."""

    public_key: PublicKey
    encoder_digest: str
    planes: tuple[Plane, ...]


class FederationClient:
    def __init__(
        self, agency: str, settings: AgencySettings, peers: PeerConnections, model: EncoderModel
    ) -> None:
        self.agency = agency
        self.authority_client = peers.authority_client
        self.bundle_registry = BundleRegistry(settings, model, self.authority_client)
        self.authority = self.authority_client.channel
        self.matcher = peers.matcher
        self.authority_client.health.watch_matcher(self.matcher)
        self._load_public_key = peers.load_public_key
        self.get_epoch = lru_cache(maxsize=4)(self._fetch_epoch)
        self._get_cached_rules = lru_cache(maxsize=1)(self._fetch_rules)
        self._lookup_keys: dict[str, bytes] = {}
        self.score_names_cache: dict[Hashable, list[str]] = {}
        """The score names of the last ticket for each kind of search, if not those of a small gallery."""
        self._key_load_lock = threading.Lock()

    def _fetch_epoch(self, key_tag: str) -> CachedEpoch:
        epoch = self.authority_client.fetch_epoch(key_tag)
        # Loading the first key creates OpenFHE's context, which is not thread-safe.
        with self._key_load_lock:
            return CachedEpoch(self._load_public_key(epoch), epoch.encoder_digest, tuple(epoch.planes))

    def get_active_epoch(self) -> CachedEpoch:
        epoch = self.get_epoch(wire.get_active_epoch(self.authority_client.state).key_tag)
        # Raises if the node lacks the epoch's bundle, in which case it must not write or run checks.
        self.bundle_registry.get_model(epoch.encoder_digest)
        return epoch

    def get_active_key(self) -> PublicKey:
        return self.get_active_epoch().public_key

    def get_active_encoder_pool(self) -> EncoderPool:
        return self.bundle_registry.get_encoder_pool(self.get_active_epoch().encoder_digest)

    def get_encoders_in_use(self) -> set[str]:
        """Return the encoder digests of the active epoch and of any migration. Other templates are erased."""
        state = self.authority_client.state  # Read once, since an activation changes both.
        active_epoch = self.get_epoch(wire.get_active_epoch(state).key_tag)
        return {active_epoch.encoder_digest, state.migration.encoder_digest} - {""}

    def get_rules(self) -> tuple[MatchRules, bytes]:
        """Return the authority's rules and their digest. They may be newer than the local bundle's."""
        return self._get_cached_rules(self.authority_client.rules_digest)

    def _fetch_rules(self, _announced_digest: bytes) -> tuple[MatchRules, bytes]:
        with self.authority() as authority:
            text = authority.GetRules(GetRulesRequest()).rules
        rules = MatchRules.model_validate_json(text)
        self.bundle_registry.require_compatible_rules(rules)
        return rules, signing.compute_digest(text.encode())

    def compute_own_handle(self, record_key: str) -> bytes:
        return _compute_handle(self._get_own_lookup_key(), record_key, is_document_number=False)

    def compute_own_document_handle(self, normalized_number: str) -> bytes:
        return _compute_handle(self._get_own_lookup_key(), normalized_number, is_document_number=True)

    def compute_verify_handle(self, verify_request: AuthorizeRequest, key: str) -> bytes:
        """`key` is a normalized document number if `is_document_handle` is set, else a record key."""
        request = GetLookupKeyRequest(
            agency=verify_request.agencies[0], mode=verify_request.mode, purpose=verify_request.purpose
        )
        return _compute_handle(self._get_lookup_key(request), key, verify_request.is_document_handle)

    def _get_own_lookup_key(self) -> bytes:
        return self._lookup_keys.get(self.agency) or self._get_lookup_key(
            GetLookupKeyRequest(agency=self.agency)
        )

    def _get_lookup_key(self, request: GetLookupKeyRequest) -> bytes:
        if request.agency not in self._lookup_keys:
            with self.authority() as authority:
                self._lookup_keys[request.agency] = authority.GetLookupKey(request).key
        return self._lookup_keys[request.agency]


def _compute_handle(lookup_key: bytes, key: str, is_document_number: bool) -> bytes:
    prefix = _DOCUMENT_HANDLE_PREFIX if is_document_number else b""
    return hmac.digest(lookup_key, prefix + key.encode(), "sha256")
