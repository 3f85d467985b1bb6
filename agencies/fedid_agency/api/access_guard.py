"""The one place where the node identifies a call's actor, enforces roles and logs the call.

It wraps every RPC of the servicer, which both the gRPC and the HTTP server call.
"""

import contextvars
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message

from fedid.errors import FedidError, Reason
from fedid.v1.agency_pb2 import CheckOptions
from fedid_agency.staff import permissions
from fedid_agency.staff.activity_log import ActivityLog
from fedid_agency.staff.actors import ACTOR_HEADER, ROLES_HEADER, Actor
from fedid_agency.staff.call_context import CallContext, current_call
from fedid_agency.staff.call_recorder import CallRecorder
from fedid_agency.staff.registry import StaffRegistry
from fedid_core.transport.admission import RpcContext, build_role_denied_error, get_peer
from fedid_core.transport.identity import PartyRole, PeerCertificate

RpcHandler = Callable[[Any, RpcContext], Any]


class AccessGuard:
    def __init__(
        self,
        agency: str,
        registry: StaffRegistry,
        activity_log: ActivityLog,
        get_revoked_subjects: Callable[[], Iterable[str]],
    ) -> None:
        self._agency, self._registry, self._activity_log = agency, registry, activity_log
        self._get_revoked_subjects = get_revoked_subjects

    def authenticate_peer(self, peer: PeerCertificate, method: str) -> Actor:
        peer.check_not_revoked_or_expired(self._get_revoked_subjects())
        if peer.identity.agency == self._agency:
            if peer.identity.role is PartyRole.CLIENT:
                return Actor.from_client(self._agency)
            if peer.identity.role is PartyRole.STAFF:
                return self._registry.authenticate_member(peer, self._get_revoked_subjects())
        raise build_role_denied_error(method)

    def wrap_handler(self, method: MethodDescriptor, handler: RpcHandler) -> RpcHandler:
        def handle_unary(request: Any, context: RpcContext) -> Message:
            with self._open_call(method, context) as call:
                return call.accept_response(call.start_handler(handler, request, context))

        def handle_stream(request: Any, context: RpcContext) -> Iterator[Message]:
            with self._open_call(method, context) as call:
                yield from call.iterate_responses(call.start_handler(handler, request, context))

        return handle_stream if method.server_streaming else handle_unary

    @contextmanager
    def _open_call(self, method: MethodDescriptor, context: RpcContext) -> Iterator["_GuardedCall"]:
        peer = get_peer(context)
        certificate_actor = self.authenticate_peer(peer, method.name)
        headers = [(key, str(value)) for key, value in context.invocation_metadata()]
        represented_actor = _read_represented_actor(headers)
        actor = (
            represented_actor
            if represented_actor and certificate_actor.has_full_rights
            else certificate_actor
        )
        recorder = CallRecorder(self._activity_log, actor, method.name)

        def check_membership() -> None:
            if peer.identity.role is PartyRole.STAFF:
                self.authenticate_peer(peer, method.name)

        call_error = None
        try:
            if represented_actor and not certificate_actor.has_full_rights:
                message = "A staff member's certificate can't act for another person."
                raise FedidError(Reason.ROLE_DENIED, message, ACTOR_HEADER)
            yield _GuardedCall(method, actor, recorder, check_membership)
        except Exception as error:
            call_error = error
            raise
        finally:
            recorder.end_call(call_error)


def _read_represented_actor(headers: list[tuple[str, str]]) -> Actor | None:
    names = [value for key, value in headers if key == ACTOR_HEADER]
    role_lists = [value for key, value in headers if key == ROLES_HEADER]
    if not names and not role_lists:
        return None
    if len(names) != 1:
        message = f"To act for a person, send the header {ACTOR_HEADER} exactly once."
        raise FedidError(Reason.FIELD_INVALID, message, ACTOR_HEADER)
    return Actor.from_headers(names[0], ",".join(role_lists))


class _GuardedCall:
    """Checks each message of a call, so that the removal of a member also ends their open streams."""

    def __init__(
        self,
        method: MethodDescriptor,
        actor: Actor,
        recorder: CallRecorder,
        check_membership: Callable[[], None],
    ) -> None:
        self._method, self._actor = method, actor
        self._recorder, self._check_membership = recorder, check_membership
        # A generator runs in its consumer's context, so the handler gets a context of its own.
        self._context = contextvars.copy_context()
        self._context.run(current_call.set, CallContext(actor, recorder.log_receipt))

    def start_handler(self, handler: RpcHandler, request: Any, context: RpcContext) -> Any:
        if not self._method.client_streaming:
            self._recorder.observe_request(request)  # The entry of a denied call also says what was asked.
        permissions.check_method_allowed(self._actor, self._method.name)
        if self._method.client_streaming:
            request = map(self._accept_streamed_request, request)
        else:
            self._check_mode(request)
        self._recorder.begin_call()
        return self._context.run(handler, request, context)

    def _check_mode(self, request: Message) -> None:
        if isinstance(options := getattr(request, "options", None), CheckOptions):
            permissions.check_mode_allowed(self._actor, options.mode)

    def _accept_streamed_request(self, request: Message) -> Message:
        self._check_membership()
        self._check_mode(request)
        self._recorder.observe_request(request)
        return request

    def accept_response(self, response: Message) -> Message:
        self._recorder.observe_response(response)
        # A unary write has taken effect by now, and an error would suggest otherwise.
        if self._method.server_streaming or not self._recorder.is_write:
            self._check_membership()
        return response

    def iterate_responses(self, responses: Iterable[Message]) -> Iterator[Message]:
        with closing(_to_generator(responses)) as generator:
            while (response := self._context.run(next, generator, None)) is not None:
                yield self.accept_response(response)


def _to_generator(responses: Iterable[Message]) -> Generator[Message, None, None]:
    yield from responses
