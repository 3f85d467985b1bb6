"""Times one call over HTTP and over gRPC: python -m benchmarks.speed.over_http [ROUNDS]

The transports alternate, in reversed order each round, so that changes in the machine's load affect both
equally. Each keeps its connection open, and its time includes encoding the request and decoding the response.
"""

import json
import ssl
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from http.client import HTTPSConnection
from typing import Any

import grpc
from google.protobuf import json_format

from benchmarks.speed.federation import BenchmarkFederation, run_benchmark_federation
from fedid import Record
from fedid.v1 import agency_pb2 as pb
from fedid.v1.agency_pb2_grpc import AgencyServiceStub
from fedid_agency.api.http.body_codecs import JSON_CONTENT_TYPE
from fedid_agency.api.http.connect_protocol import SERVICE_DESCRIPTOR
from fedid_cli.local import scaffold
from fedid_core.transport.tls import TlsDirectory

MAX_LATENCY_RATIO = 1.1
_DEFAULT_ROUND_COUNT = 20
_WARM_UP_ROUND_COUNT = 2


def _call_over_grpc(stub: AgencyServiceStub, method: str, request: Any) -> bool:
    response = getattr(stub, method)(request)
    return bool(response.agency if method == "GetStatus" else response.answer.match)


def _call_over_http(connection: HTTPSConnection, method: str, request: Any) -> bool:
    body = json.dumps(json_format.MessageToDict(request)).encode()
    connection.request(
        "POST", f"/{SERVICE_DESCRIPTOR.full_name}/{method}", body, {"Content-Type": JSON_CONTENT_TYPE}
    )
    response = connection.getresponse()
    answer = json.load(response)
    if response.status != HTTPStatus.OK:
        raise RuntimeError(answer["message"])
    return bool(answer["agency"] if method == "GetStatus" else answer["answer"]["match"])


def _measure_median_seconds(calls: list[Callable[[], bool]], round_count: int) -> list[float]:
    seconds: dict[Callable[[], bool], list[float]] = {call: [] for call in calls}
    for number in range(_WARM_UP_ROUND_COUNT + round_count):
        for call in calls if number % 2 else reversed(calls):
            started = time.perf_counter()
            if not call():
                raise RuntimeError(f"The call in round {number} returned False, but True was expected")
            seconds[call].append(time.perf_counter() - started)
    return [statistics.median(seconds[call][_WARM_UP_ROUND_COUNT:]) for call in calls]


def measure_transports(federation: BenchmarkFederation, round_count: int) -> dict[str, list[float]]:
    """Return, for each method, the median seconds over gRPC and over HTTP."""
    with federation.create_client("dmv") as dmv:
        dmv.enroll(Record(id="http", person=federation.enrolled_person))
    federation.wait_for_index()
    tls, options = federation.directory / "bank/client", pb.CheckOptions(purpose="kyc")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(tls / "ca.crt")
    context.load_cert_chain(tls / "tls.crt", tls / "tls.key")
    address = json.loads((federation.directory / "bank/client.json").read_text())["http"]
    connection = HTTPSConnection(address.removeprefix("https://"), context=context)
    requests = {
        "Verify": pb.VerifyRequest(person=federation.genuine_probe, options=options, agency="dmv", id="http"),
        "Search": pb.SearchRequest(person=federation.genuine_probe, options=options),
        # GetStatus does almost no work, so it measures the overhead of the transports.
        "GetStatus": pb.GetStatusRequest(),
    }
    credentials = grpc.ssl_channel_credentials(*TlsDirectory(tls).read_credentials())
    with grpc.secure_channel(
        scaffold.get_listen_address(federation.directory, "bank"), credentials
    ) as channel:
        transports = (
            partial(_call_over_grpc, AgencyServiceStub(channel)),
            partial(_call_over_http, connection),
        )
        return {
            method: _measure_median_seconds(
                [partial(transport, method, request) for transport in transports], round_count
            )
            for method, request in requests.items()
        }


def main(round_count: int = _DEFAULT_ROUND_COUNT) -> None:
    with run_benchmark_federation() as federation:
        medians = measure_transports(federation, round_count)
    for method, (grpc_seconds, http_seconds) in medians.items():
        times = f"gRPC {grpc_seconds * 1000:.1f} ms, HTTP {http_seconds * 1000:.1f} ms"
        ratio = http_seconds / grpc_seconds
        print(f"{method}: {times}, {ratio:.3f} times (target: at most {MAX_LATENCY_RATIO})")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
