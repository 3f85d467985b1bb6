"""The node's only interface to the authority and the matcher."""

from collections.abc import Callable
from dataclasses import dataclass

from fedid.v1.federation_pb2 import Epoch
from fedid.v1.matcher_pb2_grpc import MatcherServiceStub
from fedid_agency.settings import AgencySettings
from fedid_core.ckks.scheme import keys
from fedid_core.ckks.scheme.keys import PublicKey
from fedid_core.transport.authority_client import AuthorityClient
from fedid_core.transport.channel import GrpcChannel
from fedid_core.transport.identity import PartyRole
from fedid_core.transport.tls import TlsDirectory


@dataclass(frozen=True)
class PeerConnections:
    authority_client: AuthorityClient
    """The connection to the authority, and the federation state from its last heartbeat response."""
    matcher: GrpcChannel[MatcherServiceStub]
    load_public_key: Callable[[Epoch], PublicKey]
    """Returns the key that encrypts tiles and probes for an epoch."""


def connect_peers(settings: AgencySettings, tls: TlsDirectory) -> PeerConnections:
    return PeerConnections(
        AuthorityClient(settings.authority, tls, settings.data),
        GrpcChannel(settings.matcher, PartyRole.MATCHER, tls, MatcherServiceStub),
        keys.load_public_key,
    )
