"""The Match RPC, which takes tickets and an encrypted probe, and returns a signed, encrypted result."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import product
from typing import TypeVar

import numpy as np

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import GetThresholdsRequest
from fedid.v1.common_pb2 import OPERATION_VERIFY, Reference, Signed
from fedid.v1.federation_pb2 import MatchResult, ThresholdName, Ticket
from fedid.v1.matcher_pb2 import MatchRequest
from fedid_core import limits, signing, wire
from fedid_core.ckks.circuits import verify_circuit
from fedid_core.ckks.circuits.comparison_circuit import EncryptedQuery
from fedid_core.ckks.circuits.packing import get_probe_level, get_threshold_level
from fedid_core.ckks.circuits.verify_circuit import VerifyTarget
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.residues import Residues
from fedid_core.concurrency import parallel_map
from fedid_core.monitoring import metrics
from fedid_core.rules.plans import count_terms
from fedid_core.slot_layout import LANE_COUNT, SLOT_COUNT
from fedid_matcher.checks import statuses
from fedid_matcher.checks.tickets import UsedTickets, verify_tickets
from fedid_matcher.matcher import Matcher
from fedid_matcher.scheduling.batch_cost_model import BatchCostModel
from fedid_matcher.storage.galleries import CatalogSnapshot
from fedid_matcher.storage.scope import compute_scope, locate_records

_Result = TypeVar("_Result")

_get_stage_metric = metrics.STAGE_SECONDS.labels


class MatchHandler:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher = matcher
        self._used_tickets = UsedTickets()
        self._batch_cost_model = BatchCostModel()
        self._get_cached_centers = lru_cache(maxsize=16)(self._fetch_centers)

    def handle_request(
        self,
        caller: str,
        request: MatchRequest,
        receive_probe: Callable[[int], bytes],
        is_call_active: Callable[[], bool],
    ) -> tuple[Signed, Residues] | None:
        """Return the signed result and its ciphertexts, or None if a batch is not worth its cost.

        `receive_probe` reads the probe, up to a size in bytes. `is_call_active` returns False once the caller
        has disconnected.
        """
        matcher, scheduler = self._matcher, self._matcher.scheduler
        ticket, *_ = tickets = verify_tickets(matcher.membership, caller, request.tickets)
        catalog = matcher.get_epoch(ticket.thresholds.key_tag).catalog
        min_versions = {
            agency: max(t.gallery_versions[agency] for t in tickets) for agency in ticket.gallery_versions
        }
        result = MatchResult(
            ticket_digests=[signing.compute_digest(signed.payload) for signed in request.tickets]
        )
        is_verify = ticket.thresholds.operation == OPERATION_VERIFY
        queue = (
            scheduler.verify_queue if is_verify and not wire.is_batched(ticket) else scheduler.long_job_queue
        )

        def run_scheduled(job: Callable[[CatalogSnapshot], _Result]) -> _Result:
            with queue.acquire_lock(caller):
                if not is_call_active():
                    raise FedidError(Reason.TIMED_OUT, "The caller disconnected while the check was queued.")
                with matcher.discard_damaged_tiles(), catalog.pin_snapshot(min_versions) as snapshot:
                    result.gallery_versions.update(snapshot.versions)
                    return job(snapshot)

        with scheduler.reserve_capacity(caller):
            query = self._receive_query(ticket, receive_probe)
            self._used_tickets.consume_tickets(result.ticket_digests, max(t.expires_at for t in tickets))
            snapshot = catalog.get_snapshot(
                min_versions, timeout_seconds=limits.STALE_GALLERY_TIMEOUT_SECONDS
            )
            if is_verify:
                job = partial(self._run_verify, tickets, query, result)
            elif query.is_batched and not self._batch_cost_model.admit_batch(
                len(tickets),
                len(compute_scope(ticket, snapshot)),
                len(query.planes),
                lambda should_build: run_scheduled(partial(self._prepare_batch, ticket, query, should_build)),
            ):
                return None
            else:
                job = partial(self._run_search, ticket, query, result)
            while (ciphertexts := run_scheduled(job)) is None:
                pass
        result.ciphertexts = len(ciphertexts)
        result.ciphertext_digest = signing.compute_digest(ciphertexts.data)
        return signing.sign_message(matcher.signing_key, result), ciphertexts

    def _prepare_batch(
        self, ticket: Ticket, query: EncryptedQuery, should_build: bool, snapshot: CatalogSnapshot
    ) -> int:
        scope, target = compute_scope(ticket, snapshot), self._matcher.get_index_target(query.key_tag)
        with _get_stage_metric("index_batch").time():
            return self._matcher.workers.prepare_batch(
                query.key_tag, query.planes, scope, target, should_build
            )

    def _receive_query(self, ticket: Ticket, receive_probe: Callable[[int], bytes]) -> EncryptedQuery:
        name, circuit, is_batched = ticket.thresholds, ticket.circuit, wire.is_batched(ticket)
        level = get_probe_level(name.operation, is_batched)
        ciphertext_count = 1 if name.operation == OPERATION_VERIFY else len(circuit.scores)
        data = receive_probe(ciphertext_count * residues.get_ciphertext_size(level))
        if signing.compute_digest(data) != ticket.probe_digest:
            raise FedidError(Reason.TICKET_INVALID, "The ticket is for another probe.")
        probe = residues.parse_ciphertexts(data, level, ciphertext_count)
        centers = self._get_cached_centers(name.SerializeToString(), count_terms(circuit))
        return EncryptedQuery(name.key_tag, name.operation, circuit, probe, centers, is_batched)

    def _fetch_centers(self, serialized_name: bytes, term_count: int) -> Residues:
        name = ThresholdName.FromString(serialized_name)
        with self._matcher.membership.channel() as authority:
            data = b"".join(part.chunk for part in authority.GetThresholds(GetThresholdsRequest(name=name)))
        return residues.parse_ciphertexts(
            data, get_threshold_level(wire.get_comparator(name.operation)), term_count
        )

    def _run_verify(
        self, tickets: Sequence[Ticket], query: EncryptedQuery, result: MatchResult, snapshot: CatalogSnapshot
    ) -> Residues | None:
        epoch = self._matcher.get_epoch(query.key_tag)
        handles = statuses.resolve_handles(tickets, snapshot)
        result.status_envelopes.extend(
            statuses.seal_verify_envelopes(self._matcher.membership.status_key, tickets, handles, snapshot)
        )
        records = locate_records(handles, snapshot)
        # A single Verify bypasses the cache, so that its timing can't reveal a recent read of its tile.
        read_plane = epoch.tile_cache.read_plane if query.is_batched else epoch.catalog.tile_store.read_plane
        with _get_stage_metric("circuit").time():
            plane_keys = list(product({record.tile for record in records.values()}, query.planes))
            ciphertexts = dict(
                zip(
                    plane_keys,
                    parallel_map(lambda plane_key: read_plane(*plane_key), plane_keys),
                    strict=True,
                )
            )
            targets = {
                ticket.seat: VerifyTarget(
                    {plane: ciphertexts[record.tile, plane] for plane in query.planes},
                    record.lane,
                    record.photo_mask,
                )
                for ticket, handle in zip(tickets, handles, strict=True)
                if (record := records.get(handle))
            }
            indicators = (
                [verify_circuit.compute_indicators(epoch.reducer.evaluator, query, targets)]
                if targets
                else []
            )
            return epoch.reducer.reduce_per_record(indicators)

    def _run_search(
        self, ticket: Ticket, query: EncryptedQuery, result: MatchResult, snapshot: CatalogSnapshot
    ) -> Residues | None:
        """Return None after building missing index blocks instead, so that other checks can run first."""
        matcher, scope = self._matcher, compute_scope(ticket, snapshot)
        target = matcher.get_index_target(query.key_tag)
        if not query.is_batched and matcher.workers.build_missing_blocks(
            query.key_tag, query.planes, scope, target
        ):
            return None
        result.compared = sum(map(np.count_nonzero, scope.values()))
        result.partial = result.compared < sum(len(lanes.references) for lanes in snapshot.tiles.values())
        with _get_stage_metric("circuit").time():
            indicators = matcher.workers.compute_indicators(query, scope, target)
            result.slots.extend(
                MatchResult.Slot(
                    position=ciphertext_index * SLOT_COUNT + row * LANE_COUNT + lane,
                    reference=Reference(agency=tile.agency, token=snapshot.tiles[tile].references[lane]),
                )
                for ciphertext_index, rows in enumerate(indicators.tiles_by_row)
                for row, tile in rows.items()
                for lane in np.flatnonzero(scope[tile].any(axis=0)).tolist()
            )
            return matcher.get_epoch(query.key_tag).reducer.reduce_outputs(query, indicators.by_output)
