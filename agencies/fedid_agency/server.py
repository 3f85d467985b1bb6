"""Starts a node's gRPC and HTTP servers."""

from functools import partial

from fedid_agency.api.grpc.service import AgencyService
from fedid_agency.api.http.server import HttpServer
from fedid_agency.federation.peers import connect_peers
from fedid_agency.settings import AgencySettings
from fedid_core.transport import server
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsDirectory


def serve(settings: AgencySettings) -> None:
    start_http_server = partial(HttpServer, settings.http_listen) if settings.http_listen else None

    def create_service(identity: PartyIdentity, tls: TlsDirectory) -> AgencyService:
        service = AgencyService(settings, identity, connect_peers(settings, tls))
        tls.add_client_ca(service.staff_ca_certificate)
        return service

    server.run_server(settings, PartyRole.NODE, create_service, start_http_server)
