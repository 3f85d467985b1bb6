"""gRPC channels that call a servicer in the same process, with fault injection."""

import threading
from contextlib import contextmanager

import grpc

from fedid_core.transport.identity import PeerCertificate


class UnavailableRpcError(grpc.RpcError):
    def code(self):
        return grpc.StatusCode.UNAVAILABLE

    def details(self):
        return "connection refused"

    def trailing_metadata(self):
        return None


class _SimulatedServicerContext:
    def __init__(self, certificate, metadata):
        self._certificate, self._metadata = certificate, metadata

    def invocation_metadata(self):
        return tuple(self._metadata or ())

    def auth_context(self):
        return {"x509_pem_cert": [self._certificate]}


class SimulatedNetwork:
    def __init__(self):
        self.services = {}
        """The running servicers, by listen address."""
        self.hooks = {}
        """By method name. `hook(invoke)` replaces the next call, and `invoke()` runs the real handler."""
        self._thread_state = threading.local()

    @property
    def is_in_handler(self):
        return getattr(self._thread_state, "is_in_handler", False)

    @contextmanager
    def enter_handler(self):
        previous, self._thread_state.is_in_handler = self.is_in_handler, True
        try:
            yield
        finally:
            self._thread_state.is_in_handler = previous

    def patch_grpc(self, monkeypatch):
        """Replace gRPC's channels. A channel's credentials become the caller's PEM certificate."""
        monkeypatch.setattr(grpc, "ssl_channel_credentials", lambda _roots, _key, certificate: certificate)
        monkeypatch.setattr(grpc, "intercept_channel", lambda channel, *_: channel)
        monkeypatch.setattr(
            grpc,
            "secure_channel",
            lambda address, certificate, _options: _SimulatedChannel(self, address, certificate),
        )

    def dispatch_call(self, address, certificate, method, request, metadata=None):
        def invoke_handler():
            if (service := self.services.get(address)) is None:
                raise UnavailableRpcError
            service.authorize_peer(PeerCertificate.from_pem(certificate), method)
            with self.enter_handler():
                return getattr(service, method)(request, _SimulatedServicerContext(certificate, metadata))

        hook = self.hooks.pop(method, None)
        return hook(invoke_handler) if hook else invoke_handler()


def _copy_message(message):
    return type(message).FromString(message.SerializeToString())


class _SimulatedChannel:
    def __init__(self, network, address, certificate):
        self._network, self._address, self._certificate = network, address, certificate

    def _send_request(self, path, request, metadata):
        request = map(_copy_message, request) if hasattr(request, "__next__") else _copy_message(request)
        return self._network.dispatch_call(
            self._address, self._certificate, path.rpartition("/")[2], request, metadata
        )

    def unary_unary(self, path, **_):
        return lambda request, metadata=None, **_: _copy_message(self._send_request(path, request, metadata))

    def unary_stream(self, path, **_):
        return lambda request, metadata=None, **_: _ResponseStream(
            self._network, lambda: self._send_request(path, request, metadata)
        )

    stream_unary, stream_stream = unary_unary, unary_stream

    def close(self):
        pass


class _ResponseStream:
    """As in gRPC, an error is raised during iteration."""

    def __init__(self, network, start_call):
        self._network, self._start_call, self._responses = network, start_call, None

    def __iter__(self):
        return self

    def __next__(self):
        with self._network.enter_handler():
            if self._responses is None:
                self._responses = iter(self._start_call())
            return _copy_message(next(self._responses))

    def cancel(self):
        if hasattr(self._responses, "close"):
            self._responses.close()
