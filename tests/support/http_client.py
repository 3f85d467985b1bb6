"""An HTTP client for a node, which validates every response against the OpenAPI document."""

import json
import ssl
from http.client import HTTPConnection
from importlib import resources
from typing import NamedTuple

import jsonschema

OPENAPI = json.loads((resources.files("fedid") / "v1/openapi.json").read_text())
JSON_HEADERS = {"Content-Type": "application/json"}


def get_method_path(method):
    return f"/fedid.v1.AgencyService/{method}"


def create_ssl_context(tls_directory, *, certificate=True):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(tls_directory / "ca.crt")
    if certificate:
        context.load_cert_chain(tls_directory / "tls.crt", tls_directory / "tls.key")
    return context


class JsonResponse(NamedTuple):
    status: int
    body: dict

    @property
    def reason(self):
        return self.body.get("reason")


class NodeHttpClient(HTTPConnection):
    def __init__(self, address, server_name, tls_directory, **options):
        super().__init__(address.removeprefix("https://"), timeout=120)
        self._server_name, self._ssl_context = server_name, create_ssl_context(tls_directory, **options)

    def connect(self):
        super().connect()
        self.sock = self._ssl_context.wrap_socket(self.sock, server_hostname=self._server_name)

    def call_method(self, method, body=b"{}", headers=JSON_HEADERS):
        self.request(
            "POST", get_method_path(method), body if isinstance(body, bytes) else json.dumps(body), headers
        )
        return self.read_response(method)

    def send_headers(self, method, content_length, **headers):
        """Send the request's headers without its body."""
        self.putrequest("POST", get_method_path(method))
        for name, value in (JSON_HEADERS | {"Content-Length": content_length} | headers).items():
            self.putheader(name, value)
        self.endheaders()

    def read_response(self, method):
        response = self.getresponse()
        assert response.headers.get_content_type() == "application/json"
        body, documented_responses = (
            json.load(response),
            OPENAPI["paths"][get_method_path(method)]["post"]["responses"],
        )
        assert str(response.status) in documented_responses
        response_spec = (
            documented_responses["200"]
            if response.status == 200
            else OPENAPI["components"]["responses"]["Error"]
        )
        schema = response_spec["content"]["application/json"]["schema"] | {
            "components": OPENAPI["components"]
        }
        jsonschema.Draft202012Validator(schema).validate(body)
        return JsonResponse(response.status, body)
