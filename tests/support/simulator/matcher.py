"""A matcher that evaluates the rules in plaintext. It stores galleries in the product's `GalleryCatalog`."""

from contextlib import suppress

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedid import FedidError, Reason
from fedid.v1 import matcher_pb2 as pb
from fedid.v1.authority_pb2 import HeartbeatRequest
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OPERATION_SEARCH, OPERATION_VERIFY, Reference
from fedid.v1.federation_pb2 import EPOCH_STAGE_ACTIVE, MatchResult
from fedid_core import limits, signing, wire
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.plans import CheckPlan
from fedid_core.slot_layout import LANE_COUNT, ROW_COUNT, SLOT_COUNT
from fedid_core.storage import files
from fedid_core.transport import chunks
from fedid_core.transport.admission import get_caller_agency
from fedid_core.transport.authority_client import AuthorityClient
from fedid_matcher.checks import statuses
from fedid_matcher.checks.tickets import verify_tickets
from fedid_matcher.storage.galleries import GalleryCatalog
from fedid_matcher.storage.scope import compute_scope
from fedid_matcher.storage.tiles import DamagedTileError, TileName
from tests.support.simulator import plaintext


class PlaintextTileFiles:
    """Replaces `DuckDbTileStore`. It stores each tile as a serialized `PutTileRequest`."""

    def __init__(self, directory):
        self._directory = directory / "tiles"

    def list_tiles(self):
        return {TileName.from_string(path.name) for path in self._directory.glob("*")}

    def write_tile(self, tile, lanes, data):
        files.write_file(
            self._directory / str(tile), pb.PutTileRequest(lanes=lanes, chunk=data).SerializeToString()
        )

    def load_request(self, tile):
        try:
            return pb.PutTileRequest.FromString((self._directory / str(tile)).read_bytes())
        except FileNotFoundError:
            raise DamagedTileError(tile) from None

    def read_lanes(self, tile):
        return self.load_request(tile).lanes

    def remove_tile(self, tile):
        files.remove_path(self._directory / str(tile))


class SimulatedMatcher:
    def __init__(self, settings, tls, get_rules):
        self._directory, self._get_rules = settings.data / "epochs", get_rules
        self._authority_client = AuthorityClient(settings.authority, tls, settings.data)
        self._signing_key = Ed25519PrivateKey.generate()
        self._galleries_by_key_tag = {path.name: GalleryCatalog(path) for path in self._directory.glob("*")}
        self._planes_by_key_tag = {}
        """The plane names of each loaded epoch."""
        self.periodic_tasks = {"heartbeat": self._send_heartbeat, "epochs": self._synchronize_epochs}

    def is_ready(self):
        epochs = self._authority_client.state.epochs
        return any(
            epoch.stage == EPOCH_STAGE_ACTIVE and epoch.key_tag in self._planes_by_key_tag for epoch in epochs
        )

    def authorize_peer(self, peer, method):
        peer.check_not_revoked_or_expired(self._authority_client.state.revoked)

    def pin_gallery(self, agency):
        """Return a context manager that pins the agency's tiles, as a running search does."""
        return self._galleries_by_key_tag[
            wire.get_active_epoch(self._authority_client.state).key_tag
        ].pin_snapshot({agency: 0})

    def _send_heartbeat(self):
        request = HeartbeatRequest(result_key=signing.get_public_key_bytes(self._signing_key))
        for key_tag, galleries in self._galleries_by_key_tag.items():
            request.galleries.extend(galleries.list_signed_states())
            if key_tag in self._planes_by_key_tag:
                request.holdings[key_tag].CopyFrom(galleries.summarize_galleries())
        self._authority_client.send_heartbeat(request)
        return limits.HEARTBEAT_INTERVAL_SECONDS

    def _synchronize_epochs(self):
        live_tags = {epoch.key_tag for epoch in self._authority_client.state.epochs}
        for key_tag in live_tags - self._planes_by_key_tag.keys():
            self._planes_by_key_tag[key_tag] = list(self._authority_client.fetch_epoch(key_tag).planes)
            self._galleries_by_key_tag.setdefault(key_tag, GalleryCatalog(self._directory / key_tag))
        for key_tag in self._galleries_by_key_tag.keys() - live_tags if self.is_ready() else ():
            del self._galleries_by_key_tag[key_tag]
            self._planes_by_key_tag.pop(key_tag, None)
            files.remove_path(self._directory / key_tag)
        for galleries in self._galleries_by_key_tag.values():
            galleries.erase_discarded_tiles()
            galleries.erase_overdue_tiles()
        return limits.RETRY_INTERVAL_SECONDS

    def _get_galleries(self, key_tag):
        if key_tag not in self._planes_by_key_tag:
            raise FedidError(Reason.EPOCH_CHANGED, f"The matcher has not loaded epoch {key_tag}.")
        return self._galleries_by_key_tag[key_tag]

    def PutTile(self, requests, context):
        first_request = next(requests)
        tile = TileName(get_caller_agency(context), first_request.tile, first_request.revision)
        data = chunks.join_stream(first_request, requests, limits.MAX_MESSAGE_BYTES)
        self._get_galleries(first_request.key_tag).put_tile(tile, first_request.lanes, data)
        return pb.PutTileResponse()

    def PutStatusTable(self, request, context):
        name = TileName(get_caller_agency(context), request.tile, request.revision)
        self._get_galleries(request.key_tag).put_status_table(name, request.table)
        return pb.PutStatusTableResponse()

    def SetGallery(self, request, context):
        response = self._get_galleries(request.key_tag).install_manifest(request)
        with suppress(FedidError):
            self._send_heartbeat()
        return response

    def ReadStatuses(self, request, context):
        result = statuses.read_statuses(
            self._authority_client, get_caller_agency(context), request.ticket, self._get_galleries
        )
        return pb.ReadStatusesResponse(result=signing.sign_message(self._signing_key, result))

    def ListTiles(self, request, context):
        return self._get_galleries(request.key_tag).list_tiles(get_caller_agency(context))

    def Match(self, requests, context):
        """Decline every batch, so that the node runs its checks one at a time."""
        first_request = next(requests)
        ticket, *_ = verify_tickets(self._authority_client, get_caller_agency(context), first_request.tickets)
        if wire.is_batched(ticket):
            return iter(())
        threshold_name = ticket.thresholds
        snapshot = self._get_galleries(threshold_name.key_tag).get_snapshot(ticket.gallery_versions)
        data = chunks.join_stream(first_request, requests, limits.MAX_MESSAGE_BYTES)
        probe = plaintext.decode_probe(
            data, threshold_name.operation, [score.name for score in ticket.circuit.scores]
        )
        plan = CheckPlan.from_request(self._get_rules(), threshold_name)
        result = MatchResult(
            ticket_digests=[signing.compute_digest(first_request.tickets[0].payload)],
            gallery_versions=snapshot.versions,
        )
        if threshold_name.operation == OPERATION_VERIFY:
            (handle,) = handles = statuses.resolve_handles([ticket], snapshot)
            result.status_envelopes.extend(
                statuses.seal_verify_envelopes(self._authority_client.status_key, [ticket], handles, snapshot)
            )
            records = [
                (tile, lanes.lane_by_handle[handle])
                for tile, lanes in snapshot.tiles.items()
                if handle in lanes.lane_by_handle
            ]
        else:
            scope = compute_scope(ticket, snapshot)
            records = [(tile, lane) for tile in scope for lane in np.flatnonzero(scope[tile].any(axis=0))]
            result.compared = len(records)
            result.partial = len(records) < sum(len(lanes.references) for lanes in snapshot.tiles.values())
        if threshold_name.operation == OPERATION_IDENTIFY:
            for position, (tile, lane) in enumerate(records):
                reference = Reference(agency=tile.agency, token=snapshot.tiles[tile].references[lane])
                result.slots.add(position=position, reference=reference)
        decisions = self._evaluate_decisions(plan, threshold_name, probe, snapshot, records)
        ciphertexts = plaintext.encode_result(
            _arrange_slots(threshold_name.operation, decisions), plan.comparator
        )
        result.ciphertexts, result.ciphertext_digest = (
            len(ciphertexts),
            signing.compute_digest(ciphertexts.data),
        )
        return chunks.split_stream(
            pb.MatchResponse(result=signing.sign_message(self._signing_key, result)), ciphertexts.data
        )

    def _evaluate_decisions(self, plan, threshold_name, probe, snapshot, records):
        """Return a boolean matrix with a row per condition of `plan` and a column per record."""
        tile_files, planes = (
            self._galleries_by_key_tag[threshold_name.key_tag].tile_store,
            self._planes_by_key_tag[threshold_name.key_tag],
        )
        tiles = {
            tile: plaintext.decode_tile(tile_files.load_request(tile).chunk, planes) for tile in dict(records)
        }
        has_photo = np.array([snapshot.tiles[tile].masks[0, lane] for tile, lane in records], bool)
        scores = {NO_PHOTO: 1.0 - has_photo}
        for score, vector in probe.items():
            plane = plan.rules.scores[score].plane
            scores[score] = np.array([tiles[tile][plane][lane] @ vector for tile, lane in records])
        return np.array(
            [
                (decision.condition.compute_margin(scores) > 0) & (has_photo | decision.applies_without_photo)
                for decision in plan.list_conditions(threshold_name.up_to)
            ]
        )


def _arrange_slots(operation, decisions):
    """Arrange `decisions` in the slot layout that the authority decodes."""
    if operation == OPERATION_VERIFY:
        return np.resize(decisions.any(axis=1), ROW_COUNT).repeat(LANE_COUNT)
    if operation == OPERATION_SEARCH:
        return decisions.any(axis=1).repeat(2 * SLOT_COUNT)
    return np.pad(decisions, ((0, 0), (0, SLOT_COUNT - decisions.shape[1])))
