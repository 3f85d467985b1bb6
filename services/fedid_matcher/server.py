"""The matcher's gRPC service."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import grpc

from fedid.errors import FedidError, Reason
from fedid.signatures import verify_message
from fedid.v1 import matcher_pb2 as pb
from fedid.v1 import matcher_pb2_grpc
from fedid.v1.federation_pb2 import GalleryState
from fedid_core import signing, wire
from fedid_core.ckks.circuits.packing import TILE_LEVEL
from fedid_core.ckks.scheme import residues
from fedid_core.monitoring import metrics
from fedid_core.slot_layout import LANE_COUNT
from fedid_core.transport import chunks, server
from fedid_core.transport.admission import RpcContext, build_role_denied_error, get_caller_agency
from fedid_core.transport.identity import PartyRole, PeerCertificate
from fedid_matcher.checks import integrity_check, statuses
from fedid_matcher.checks.match_handler import MatchHandler
from fedid_matcher.matcher import Matcher
from fedid_matcher.settings import MatcherSettings
from fedid_matcher.storage.tiles import REVISION_PATTERN, TileName


class MatcherService(matcher_pb2_grpc.MatcherServiceServicer):
    service_name = pb.DESCRIPTOR.services_by_name["MatcherService"].full_name
    methods_without_idle_timeout = ()

    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._match_handler = matcher, MatchHandler(matcher)
        self.health = matcher.membership.health
        self.periodic_tasks: dict[str, server.PeriodicTask] = {
            "heartbeat": matcher.send_heartbeat,
            "epochs": matcher.synchronize_epochs,
            "index": matcher.run_maintenance,
            "erasure": matcher.erase_overdue_tiles,
            "block_erasure": matcher.erase_overdue_blocks,
            "canaries": partial(integrity_check.run_due_checks, matcher),
        }

    def register_service(self, grpc_server: grpc.Server) -> None:
        matcher_pb2_grpc.add_MatcherServiceServicer_to_server(self, grpc_server)

    def is_ready(self) -> bool:
        return self._matcher.is_ready()

    def authorize_peer(self, peer: PeerCertificate, method: str) -> None:
        peer.check_not_revoked_or_expired(self._matcher.membership.state.revoked)
        if peer.identity.role is not PartyRole.NODE:
            raise build_role_denied_error(method)
        if not self._matcher.membership.authority_key:
            raise FedidError(Reason.PARTY_UNAVAILABLE, "The matcher hasn't reached the authority yet.")

    def PutTile(
        self, request_iterator: Iterator[pb.PutTileRequest], context: RpcContext
    ) -> pb.PutTileResponse:
        first_message = chunks.read_first_message(request_iterator)
        epoch = self._matcher.get_epoch(first_message.key_tag)
        _validate_tile_request(first_message)
        data = chunks.join_stream(
            first_message, request_iterator, len(epoch.planes) * residues.get_ciphertext_size(TILE_LEVEL)
        )
        if (
            first_message.codec != residues.get_codec_name()
            or signing.compute_digest(data) != first_message.digest
        ):
            raise FedidError(Reason.CIPHERTEXT_INVALID, "The tile has the wrong codec or digest.")
        ciphertexts = dict(
            zip(epoch.planes, residues.parse_ciphertexts(data, TILE_LEVEL, len(epoch.planes)), strict=True)
        )
        try:
            with metrics.STAGE_SECONDS.labels("store").time():
                epoch.catalog.put_tile(
                    TileName(get_caller_agency(context), first_message.tile, first_message.revision),
                    first_message.lanes,
                    ciphertexts,
                )
        finally:
            # If the epoch was retired during the write, raise EPOCH_CHANGED instead of any other error.
            self._matcher.get_epoch(first_message.key_tag)
        return pb.PutTileResponse()

    def PutStatusTable(
        self, request: pb.PutStatusTableRequest, context: RpcContext
    ) -> pb.PutStatusTableResponse:
        catalog = self._matcher.get_epoch(request.key_tag).catalog
        try:
            catalog.put_status_table(
                TileName(get_caller_agency(context), request.tile, request.revision), request.table
            )
        finally:
            self._matcher.get_epoch(request.key_tag)  # As in PutTile.
        return pb.PutStatusTableResponse()

    def SetGallery(self, request: pb.SetGalleryRequest, context: RpcContext) -> pb.SetGalleryResponse:
        state = verify_message(self._matcher.membership.authority_key, request.state, GalleryState)
        if state.agency != get_caller_agency(context) or state.digest != wire.compute_manifest_digest(
            request.manifest
        ):
            raise FedidError(
                Reason.SIGNATURE_INVALID, "The authority didn't record this manifest for this agency."
            )
        revisions = *request.manifest.revisions.values(), *request.manifest.status_revisions.values()
        if not all(map(REVISION_PATTERN.fullmatch, revisions)):
            raise FedidError(
                Reason.FIELD_INVALID, "A revision is not 32 hexadecimal digits.", field="manifest"
            )
        response = self._matcher.get_epoch(request.key_tag).catalog.install_manifest(request)
        with suppress(FedidError):  # This makes `fedid status` current as soon as a write returns.
            self._matcher.send_heartbeat()
        return response

    def ListTiles(self, request: pb.ListTilesRequest, context: RpcContext) -> Iterator[pb.ListTilesResponse]:
        return self._matcher.get_epoch(request.key_tag).catalog.list_tiles(get_caller_agency(context))

    def Match(
        self, request_iterator: Iterator[pb.MatchRequest], context: RpcContext
    ) -> Iterator[pb.MatchResponse]:
        first_message = chunks.read_first_message(request_iterator)
        receive_probe = partial(chunks.join_stream, first_message, request_iterator)
        response = self._match_handler.handle_request(
            get_caller_agency(context), first_message, receive_probe, context.is_active
        )
        if response is None:
            return iter(())
        result, ciphertexts = response
        return chunks.split_stream(pb.MatchResponse(result=result), ciphertexts.data)

    def ReadStatuses(self, request: pb.ReadStatusesRequest, context: RpcContext) -> pb.ReadStatusesResponse:
        matcher = self._matcher
        result = statuses.read_statuses(
            matcher.membership,
            get_caller_agency(context),
            request.ticket,
            lambda key_tag: matcher.get_epoch(key_tag).catalog,
        )
        return pb.ReadStatusesResponse(result=signing.sign_message(matcher.signing_key, result))


def _validate_tile_request(request: pb.PutTileRequest) -> None:
    lane_numbers = {lane.number for lane in request.lanes}
    if not (
        REVISION_PATTERN.fullmatch(request.revision)
        and lane_numbers
        and len(lane_numbers) == len(request.lanes)
        and max(lane_numbers) < LANE_COUNT
        and all(
            len(lane.handle) == 32 and REVISION_PATTERN.fullmatch(lane.reference) for lane in request.lanes
        )
    ):
        raise FedidError(
            Reason.FIELD_INVALID,
            f"A tile needs a revision of 32 hexadecimal digits, and one or more lanes with distinct numbers "
            f"below {LANE_COUNT}, each with a handle of 32 bytes and a reference of 32 hexadecimal digits.",
            field="lanes",
        )


def serve(settings: MatcherSettings) -> None:
    server.run_server(
        settings, PartyRole.MATCHER, lambda _identity, tls: MatcherService(Matcher(settings, tls))
    )
