"""The node's gRPC servicer. Each method unpacks its request and calls a component of `AgencyNode`.

`AccessGuard` wraps every method, so none of them checks roles or writes the activity log.
"""

from collections.abc import Iterator

import grpc

from fedid.errors import FedidError
from fedid.v1 import agency_pb2 as pb
from fedid.v1 import agency_pb2_grpc
from fedid.v1.common_pb2 import (
    OPERATION_IDENTIFY,
    OPERATION_SEARCH,
    OPERATION_VERIFY,
    Receipt,
    RecheckReceipt,
)
from fedid_agency import paging, streams
from fedid_agency.api.access_guard import AccessGuard
from fedid_agency.checks import history, recheck
from fedid_agency.checks.request import CheckRequest
from fedid_agency.federation.peers import PeerConnections
from fedid_agency.item_errors import to_item_error
from fedid_agency.node import AgencyNode
from fedid_agency.settings import AgencySettings
from fedid_agency.staff import permissions
from fedid_agency.staff.call_context import get_current_actor, log_receipt
from fedid_core.transport.admission import RpcContext, get_peer
from fedid_core.transport.identity import PartyIdentity, PeerCertificate

_PREFETCH_DEPTH = 4
_SERVICE_DESCRIPTOR = pb.DESCRIPTOR.services_by_name["AgencyService"]


class AgencyService(agency_pb2_grpc.AgencyServiceServicer):
    service_name = _SERVICE_DESCRIPTOR.full_name
    methods_without_idle_timeout = ("BulkEnroll", "Reconcile")

    def __init__(self, settings: AgencySettings, identity: PartyIdentity, peers: PeerConnections) -> None:
        self._agency = identity.agency
        self._node = AgencyNode(identity.agency, settings, peers)
        self._federation = self._node.federation
        self.health = self._federation.authority_client.health
        self.periodic_tasks = self._node.periodic_tasks
        self.staff_ca_certificate = self._node.staff_registry.certificate_authority.certificate_pem
        self._guard = AccessGuard(
            self._agency,
            self._node.staff_registry,
            self._node.activity_log,
            lambda: self._federation.authority_client.state.revoked,
        )
        for method in _SERVICE_DESCRIPTOR.methods:
            setattr(self, method.name, self._guard.wrap_handler(method, getattr(self, method.name)))

    def register_service(self, grpc_server: grpc.Server) -> None:
        agency_pb2_grpc.add_AgencyServiceServicer_to_server(self, grpc_server)

    def is_ready(self) -> bool:
        return self._node.is_ready

    def authorize_peer(self, peer: PeerCertificate, method: str) -> None:
        self._guard.authenticate_peer(peer, method)

    def Enroll(self, request: pb.EnrollRequest, context: RpcContext) -> pb.EnrollResponse:
        (row,) = self._node.enroller.enroll_records([request])
        if isinstance(row.outcome, FedidError):
            raise row.outcome
        return pb.EnrollResponse(
            outcome=row.outcome, photo_removed=row.is_photo_removed, migrated=row.is_migrated
        )

    def BulkEnroll(
        self, request_iterator: Iterator[pb.BulkEnrollRequest], context: RpcContext
    ) -> Iterator[pb.BulkEnrollResponse]:
        for row in self._node.enroller.enroll_records(
            streams.prefetch_items(request_iterator, _PREFETCH_DEPTH)
        ):
            if isinstance(row.outcome, FedidError):
                yield pb.BulkEnrollResponse(id=row.id, error=to_item_error(row.outcome))
            else:
                yield pb.BulkEnrollResponse(
                    id=row.id,
                    outcome=row.outcome,
                    photo_removed=row.is_photo_removed,
                    migrated=row.is_migrated,
                )

    def Delete(self, request: pb.DeleteRequest, context: RpcContext) -> pb.DeleteResponse:
        return self._node.deleter.delete_records(request)

    def ListRecords(
        self, request: pb.ListRecordsRequest, context: RpcContext
    ) -> Iterator[pb.ListRecordsResponse]:
        return self._node.reader.list_records(request.after, paging.validate_page_size(request.page_size))

    def FindDuplicates(
        self, request: pb.FindDuplicatesRequest, context: RpcContext
    ) -> Iterator[pb.FindDuplicatesResponse]:
        rules, _ = self._federation.get_rules()
        return self._node.scanner.scan_gallery(
            rules, self._federation.bundle_registry.get_model(rules.encoder_digest)
        )

    def ListCases(self, request: pb.ListCasesRequest, context: RpcContext) -> Iterator[pb.ListCasesResponse]:
        paging.validate_page_size(request.page_size)
        return self._node.case_manager.list_cases(request)

    def GetCase(self, request: pb.GetCaseRequest, context: RpcContext) -> pb.GetCaseResponse:
        return pb.GetCaseResponse(case=self._node.case_manager.get_case(request.number))

    def CloseCase(self, request: pb.CloseCaseRequest, context: RpcContext) -> pb.CloseCaseResponse:
        actor = get_current_actor()
        return pb.CloseCaseResponse(
            case=self._node.case_manager.close_case(request, actor.name if actor.is_named else "")
        )

    def ReopenCase(self, request: pb.ReopenCaseRequest, context: RpcContext) -> pb.ReopenCaseResponse:
        return pb.ReopenCaseResponse(case=self._node.case_manager.reopen_case(request.number))

    def DisputeCheck(self, request: pb.DisputeCheckRequest, context: RpcContext) -> pb.DisputeCheckResponse:
        return pb.DisputeCheckResponse(
            case=self._node.case_manager.dispute_check(request, get_current_actor().name)
        )

    def ReplyToCase(self, request: pb.ReplyToCaseRequest, context: RpcContext) -> pb.ReplyToCaseResponse:
        return pb.ReplyToCaseResponse(case=self._node.case_manager.reply_to_case(request))

    def _run_check(self, request: CheckRequest) -> tuple[pb.Answer, Receipt]:
        result = self._node.check_executor.execute_request(request)
        answer = result.answer
        self._node.case_manager.record_check(answer, request.options.case_reference, get_current_actor().name)
        return answer, result.receipt

    def Verify(self, request: pb.VerifyRequest, context: RpcContext) -> pb.VerifyResponse:
        answer, _ = self._run_check(
            CheckRequest(
                OPERATION_VERIFY,
                request.person,
                request.options,
                [request.agency],
                request.id,
                document_number=request.document_number,
            )
        )
        return pb.VerifyResponse(answer=answer)

    def Search(self, request: pb.SearchRequest, context: RpcContext) -> pb.SearchResponse:
        answer, _ = self._run_check(
            CheckRequest(OPERATION_SEARCH, request.person, request.options, request.agencies)
        )
        return pb.SearchResponse(answer=answer)

    def Identify(self, request: pb.IdentifyRequest, context: RpcContext) -> pb.IdentifyResponse:
        agencies = request.agencies or [self._agency]
        answer, receipt = self._run_check(
            CheckRequest(OPERATION_IDENTIFY, request.person, request.options, agencies)
        )
        return pb.IdentifyResponse(
            answer=answer, references=receipt.references, review_references=receipt.review_references
        )

    def Recheck(self, request: pb.RecheckRequest, context: RpcContext) -> pb.RecheckResponse:
        response = recheck.recheck_receipts(self._federation, request)
        # All receipts of a batch share one id.
        if signed := next((item.receipt for item in response.items if item.HasField("receipt")), None):
            receipt = RecheckReceipt.FromString(signed.payload)
            log_receipt(receipt.id, receipt.purpose)
        return response

    def Resolve(self, request: pb.ResolveRequest, context: RpcContext) -> pb.ResolveResponse:
        records = self._node.reader.resolve_references(request.references)
        return pb.ResolveResponse(ids=[metadata.id if metadata else "" for metadata in records])

    def Reconcile(
        self, request_iterator: Iterator[pb.ReconcileRequest], context: RpcContext
    ) -> Iterator[pb.ReconcileResponse]:
        return self._node.case_manager.record_reconciled_checks(
            request_iterator, self._node.reconciler.reconcile_records, get_current_actor().name
        )

    def ListChecks(
        self, request: pb.ListChecksRequest, context: RpcContext
    ) -> Iterator[pb.ListChecksResponse]:
        paging.validate_page_size(request.page_size)
        return history.list_checks(self._federation, request, self._node.activity_log.find_check_actor)

    def Recover(self, request: pb.RecoverRequest, context: RpcContext) -> pb.RecoverResponse:
        return self._node.recovery.recover_gallery(request.settled)

    def GetStatus(self, request: pb.GetStatusRequest, context: RpcContext) -> pb.GetStatusResponse:
        status = self._federation.authority_client.fetch_status()
        if error := self._node.activity_log.tampering_error:
            status.problems.append(error.message)
        return pb.GetStatusResponse(agency=self._agency, federation=status)

    def AddStaff(self, request: pb.AddStaffRequest, context: RpcContext) -> pb.AddStaffResponse:
        return self._node.staff_registry.add_member(request, sponsor=get_peer(context))

    def ListStaff(self, request: pb.ListStaffRequest, context: RpcContext) -> pb.ListStaffResponse:
        return pb.ListStaffResponse(members=self._node.staff_registry.list_members())

    def RemoveStaff(self, request: pb.RemoveStaffRequest, context: RpcContext) -> pb.RemoveStaffResponse:
        self._node.staff_registry.remove_member(request.name)
        return pb.RemoveStaffResponse()

    def GetCaller(self, request: pb.GetCallerRequest, context: RpcContext) -> pb.GetCallerResponse:
        actor = get_current_actor()
        return pb.GetCallerResponse(
            agency=self._agency,
            name=actor.name,
            roles=sorted(actor.roles),
            has_full_rights=actor.has_full_rights,
            methods=[
                method.name
                for method in _SERVICE_DESCRIPTOR.methods
                if permissions.is_method_allowed(actor, method.name)
            ],
        )

    def ListActivity(self, request: pb.ListActivityRequest, context: RpcContext) -> pb.ListActivityResponse:
        return self._node.activity_log.list_entries(request)
