"""The settings of office mode, the mapping of claims to roles, and the renewal of its certificates."""

import asyncio
import ssl

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from fedid import FedidError
from fedid_console import https
from fedid_console.node_connection import NodeConnection
from fedid_console.oidc import map_claims
from fedid_console.settings import read_office_settings
from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.transport.identity import PartyIdentity, PartyRole
from tests.support.office_console import write_https_certificate

SETTINGS_TEXT = """
url = "https://Console.DMV.example:443/"
listen = "127.0.0.1:8443"
tls = "https"

[oidc]
issuer = "https://login.dmv.example"
client_id = "console"
client_secret_file = "secret"
roles_claim = "groups"
roles = { clerk = ["counter", "supervisors"], investigator = ["supervisors"] }
"""


def read_edited_settings(directory, original="", replacement=""):
    assert original in SETTINGS_TEXT
    path = directory / "office.toml"
    path.write_text(SETTINGS_TEXT.replace(original, replacement), encoding="utf-8-sig")
    return read_office_settings(path)


def test_the_url_is_normalized_and_paths_are_relative_to_the_file(tmp_path):
    settings = read_edited_settings(tmp_path)
    assert settings.url == "https://console.dmv.example"
    assert (settings.tls, settings.oidc.client_secret_file) == (tmp_path / "https", tmp_path / "secret")


@pytest.mark.parametrize(
    ("original", "replacement", "expected_error"),
    [
        ("https://Console", "http://Console", "url: .*https://"),
        (":443/", "/fedid", "url: .*without a path"),
        ("https://login", "http://login", "oidc.issuer: .*https://"),
        ("clerk =", "clerks =", "oidc.roles.clerks.*'registrar'"),
        ("roles_claim", "role_claim", "oidc.role_claim: Extra"),
        ('tls = "https"', 'tls = "https"\nidle_timeout_minutes = 0', "idle_timeout_minutes"),
        ("[oidc]", "[oidc", "office.toml is not valid"),
    ],
)
def test_an_invalid_setting_is_named(tmp_path, original, replacement, expected_error):
    with pytest.raises(FedidError, match=expected_error):
        read_edited_settings(tmp_path, original, replacement)


@pytest.mark.parametrize(
    ("roles_claim", "claims", "expected_roles"),
    [
        ("groups", {"groups": ["canteen", "supervisors"]}, ("clerk", "investigator")),
        ("groups", {"groups": "counter"}, ("clerk",)),
        ("groups", {"groups": ["clerk", "count", "Counter", {"counter": 1}, None]}, ()),
        ("groups", {"groups": "former-supervisors"}, ()),
        ("groups", {}, ()),
        ("realm_access.roles", {"realm_access": {"roles": ["counter"]}}, ("clerk",)),
        ("https://dmv.example/roles", {"https://dmv.example/roles": ["counter"]}, ("clerk",)),
    ],
)
def test_only_a_listed_value_grants_a_role(tmp_path, roles_claim, claims, expected_roles):
    settings = read_edited_settings(tmp_path, "groups", roles_claim).oidc
    assert map_claims({"preferred_username": "ana", **claims}, settings).roles == expected_roles


@pytest.mark.parametrize("name", [None, " ", 7])
def test_an_account_without_a_name_is_refused(tmp_path, name):
    with pytest.raises(FedidError, match="no claim preferred_username"):
        map_claims({"preferred_username": name, "groups": ["counter"]}, read_edited_settings(tmp_path).oidc)


def test_a_renewed_certificate_is_served_and_a_half_written_one_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(https, "RELOAD_INTERVAL_SECONDS", 0.01)
    client_context = ssl.create_default_context()
    client_context.check_hostname, client_context.verify_mode = False, ssl.CERT_NONE

    async def fetch_certificate_after_reload(server):
        await asyncio.sleep(0.05)
        _, writer = await asyncio.open_connection(*server.sockets[0].getsockname(), ssl=client_context)
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        writer.close()
        return certificate

    async def renew_certificate():
        original = write_https_certificate(tmp_path, "localhost")
        renewed = write_https_certificate(tmp_path / "renewed", "localhost")
        context = https.create_https_context(tmp_path)
        reloader = asyncio.create_task(https.reload_certificate_periodically(context, tmp_path))
        loop = asyncio.get_running_loop()
        async with await loop.create_server(asyncio.Protocol, "127.0.0.1", ssl=context, port=0) as server:
            for file_name, expected in (("tls.crt", original), ("tls.key", renewed)):
                (tmp_path / "renewed" / file_name).replace(tmp_path / file_name)
                assert await fetch_certificate_after_reload(server) == expected.public_bytes(Encoding.DER)
        reloader.cancel()

    asyncio.run(renew_certificate())


def test_a_renewed_client_certificate_gets_a_new_client(tmp_path):
    authority, identity = CertificateAuthority(tmp_path / "ca"), PartyIdentity(PartyRole.CLIENT, "dmv")
    (tmp_path / "client.json").write_text('{"target": "127.0.0.1:1", "server_name": "dmv.node.fedid"}')
    authority.issue_certificate(identity, tmp_path / "client")
    connection = NodeConnection(tmp_path)
    original_client = connection.get_client()
    assert connection.get_client() is original_client
    authority.issue_certificate(identity, tmp_path / "client")
    assert connection.get_client() is not original_client
