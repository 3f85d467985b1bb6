"""Uses a node's certificate to send arbitrary requests to the authority and the matcher."""

import uuid

import numpy as np

from fedid.v1.authority_pb2 import (
    AuthorizeRequest,
    CommitGalleryRequest,
    DecideRequest,
    GetEpochRequest,
    HeartbeatRequest,
)
from fedid.v1.authority_pb2_grpc import AuthorityServiceStub
from fedid.v1.common_pb2 import MODE_BIOGRAPHIC, OPERATION_IDENTIFY, OPERATION_SEARCH
from fedid.v1.federation_pb2 import FederationState, GalleryState, Lane, Manifest
from fedid.v1.matcher_pb2 import MatchRequest, PutTileRequest, SetGalleryRequest
from fedid.v1.matcher_pb2_grpc import MatcherServiceStub
from fedid_cli.local import scaffold
from fedid_core import signing, wire
from fedid_core.ckks.circuits import packing
from fedid_core.ckks.scheme import keys, residues
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import Mode
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.transport import chunks
from fedid_core.transport.channel import GrpcChannel
from fedid_core.transport.identity import PartyRole
from fedid_core.transport.tls import TlsDirectory
from tests.support.scored_gallery import add_ciphertexts


def multiply_by_ten(ciphertext):
    return add_ciphertexts(*[ciphertext] * 10)


def generate_random_ciphertext(ciphertext):
    parts = residues.unpack_words(ciphertext)
    primes = residues.get_ciphertext_moduli()[: parts.shape[1], None]
    return residues.pack_words(np.random.default_rng(0).integers(primes, size=parts.shape))


class MaliciousNode:
    def __init__(self, federation, agency):
        tls, self._agency, self._bundle = (
            TlsDirectory(federation.directory / agency / "tls"),
            agency,
            federation.bundle,
        )
        self.authority, self.matcher = (
            GrpcChannel(scaffold.get_listen_address(federation.directory, role.value), role, tls, stub)
            for role, stub in (
                (PartyRole.AUTHORITY, AuthorityServiceStub),
                (PartyRole.MATCHER, MatcherServiceStub),
            )
        )
        with self.authority() as authority:
            self.heartbeat_response = authority.Heartbeat(HeartbeatRequest())
            tag = wire.get_active_epoch(
                FederationState.FromString(self.heartbeat_response.state.payload)
            ).key_tag
            self.public_key = keys.load_public_key(authority.GetEpoch(GetEpochRequest(key_tag=tag)).epoch)

    def list_score_names(self, operation):
        return CheckPlan(self._bundle.rules, operation, Mode.BIOGRAPHIC).list_score_names(0)

    def encrypt_probe(self, operation=OPERATION_SEARCH, templates=None):
        return packing.encrypt_probe(
            self.public_key, operation, [templates or {}], self.list_score_names(operation)
        ).tobytes()

    def encrypt_batch_probe(self, vector, operation=OPERATION_SEARCH):
        scores = self.list_score_names(operation)
        return packing.encrypt_probe(
            self.public_key, operation, [dict.fromkeys(scores, vector), {}], scores
        ).tobytes()

    def encrypt_tile(self, templates=None):
        lanes = dict.fromkeys(range(LANE_COUNT), templates or {})
        return packing.encrypt_tile(self.public_key, lanes, self._bundle.planes).tobytes()

    def write_gallery(self, tile, claimed_record_count=LANE_COUNT):
        """Replace the agency's gallery with one full tile, and report `claimed_record_count` as its size."""
        manifest = Manifest(revisions={0: uuid.uuid4().hex})
        lanes = [
            Lane(number=n, handle=bytes([n]) * 32, reference=uuid.uuid4().hex) for n in range(LANE_COUNT)
        ]
        self.put_tile(tile, revision=manifest.revisions[0], lanes=lanes)
        with self.authority() as authority, self.matcher() as matcher:
            version = GalleryState.FromString(authority.Heartbeat(HeartbeatRequest()).gallery.payload).version
            state = GalleryState(
                version=version + 1,
                digest=wire.compute_manifest_digest(manifest),
                records=claimed_record_count,
            )
            signed = authority.CommitGallery(
                CommitGalleryRequest(gallery=state, encoder_digest=self._bundle.digest)
            )
            matcher.SetGallery(
                SetGalleryRequest(key_tag=self.public_key.tag, state=signed.gallery, manifest=manifest)
            )

    def request_ticket(self, probe, operation=OPERATION_SEARCH, batch_index=None, **overrides):
        fields = {
            "agencies": [self._agency] if operation == OPERATION_IDENTIFY else [],
            "key_tag": self.public_key.tag,
            "encoder_digest": self._bundle.digest,
            "rules_digest": self.heartbeat_response.rules_digest,
            "probe_digest": signing.compute_digest(probe),
            "seat": batch_index,
        }
        request = AuthorizeRequest(
            operation=operation, mode=MODE_BIOGRAPHIC, purpose="kyc", **fields | overrides
        )
        with self.authority() as authority:
            return authority.Authorize(request).ticket

    def request_match(self, ticket, probe, *other_tickets):
        with self.matcher() as matcher:
            header = MatchRequest(tickets=[ticket, *other_tickets])
            parts = list(matcher.Match(chunks.split_stream(header, probe), timeout=300))
        return parts[0].result, b"".join(part.chunk for part in parts)

    def request_decision(self, ticket, result, ciphertexts):
        with self.authority() as authority:
            return authority.Decide(
                chunks.split_stream(DecideRequest(ticket=ticket, result=result), ciphertexts)
            ).receipt

    def put_tile(self, data, **overrides):
        fields = {
            "key_tag": self.public_key.tag,
            "codec": residues.get_codec_name(),
            "revision": uuid.uuid4().hex,
            "lanes": [Lane(handle=bytes(32), reference=uuid.uuid4().hex)],
            "digest": overrides.get("digest") or signing.compute_digest(data),
        }
        with self.matcher() as matcher:
            matcher.PutTile(chunks.split_stream(PutTileRequest(**fields | overrides), data))
