"""`fedid join` with valid and forged requests and responses, without starting a party."""

import json
import shutil
import subprocess
from datetime import timedelta
from unittest.mock import patch

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from fedid import Client
from fedid_agency.settings import AgencySettings
from fedid_authority.policy.config_loader import read_policy
from fedid_authority.settings import AuthoritySettings
from fedid_cli.local import scaffold
from fedid_core.pki.certificates import (
    CertificateAuthority,
    build_signing_request,
    encode_pem,
    load_or_create_key,
)
from fedid_core.pki.joining.x509_files import compute_fingerprint, read_certificate_request, read_certificates
from fedid_core.pki.subject_names import CertificateSubject, list_hosts
from fedid_core.settings import read_rules
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsDirectory
from fedid_models.bundles.bundle import Bundle
from tests.support.cli_runner import run_fedid
from tests.support.join_workflow import JoinWorkflow, build_identity_options, run_fedid_checked

HOSTS = ["match.example.org", "192.0.2.7"]
AUTHORITY = "--authority=keys.example.org"


@pytest.fixture
def workflow(tmp_path):
    return JoinWorkflow(tmp_path)


def is_rejected_with(result, expected_message):
    return result.exit_code == 2 and expected_message in result.stderr


def finish_matcher(workflow, *response_paths, ca=None):
    fingerprint_option = f"--ca-fingerprint={ca or workflow.ca_fingerprint}"
    return run_fedid(
        "join",
        "finish",
        workflow.get_party_directory("matcher"),
        *response_paths,
        fingerprint_option,
        AUTHORITY,
    )


def test_finish_writes_valid_settings_for_each_role(workflow):
    directory = workflow.join_federation("authority", "--member=dmv", "--model=resnet")
    authority = AuthoritySettings.from_file(directory / "config.toml")
    assert (authority.listen, authority.health_listen) == ("0.0.0.0:7300", "127.0.0.1:7301")
    assert read_policy(authority.policy).agencies == ["dmv"] and (directory / "authority.pub").exists()

    options = [AUTHORITY, "--matcher=[2001:db8::1]:9000", "--model=resnet", "--http=0.0.0.0"]
    node = AgencySettings.from_file(
        workflow.join_federation("node/dmv", *options, hosts=["Büro.Example."]) / "config.toml"
    )
    assert (node.authority, node.matcher) == ("keys.example.org:7300", "[2001:db8::1]:9000")
    assert Bundle.from_name_or_path(node.bundle).rules == read_rules(authority.rules)
    assert TlsDirectory(node.tls).read_certificate().identity == PartyIdentity(PartyRole.NODE, "dmv")
    assert list_hosts(read_certificates(node.tls / "tls.crt")[0]) == ["xn--bro-hoa.example"]
    assert (node.tls / "tls.key").read_text().startswith("-----BEGIN PRIVATE KEY-----")
    assert {path.stat().st_mode & 0o77 for path in (node.tls / "tls.key", node.secret)} == {0}

    client = workflow.join_federation("client/dmv", "--node=dmv.example", "--http=dmv.example")
    Client.from_folder(client).close()
    assert json.loads((client / "client.json").read_text()) == {
        "target": "dmv.example:7300",
        "http": "https://dmv.example:7443",
        "server_name": "dmv.node.fedid",
    }


def test_an_altered_or_a_replaced_request_is_refused(workflow, tmp_path):
    request, request_fingerprint = workflow.create_request("node/dmv")
    request.write_bytes(read_certificate_request(request).public_bytes(Encoding.DER).replace(b"dmv", b"irs"))
    assert is_rejected_with(
        workflow.approve_request(request, compute_fingerprint(read_certificate_request(request)), "node/irs"),
        "altered",
    )

    forged_request = build_signing_request(
        CertificateSubject.from_identity(PartyIdentity(PartyRole.NODE, "dmv"), ()),
        load_or_create_key(tmp_path / "thief.key"),
    )
    request.write_bytes(encode_pem(forged_request))
    assert is_rejected_with(workflow.approve_request(request, request_fingerprint, "node/dmv"), "replaced")
    assert (
        not (workflow.ca_directory / "issued").exists()
        and not workflow.ca_directory.with_name("answer.pem").exists()
    )


@pytest.mark.parametrize(
    ("name", "hosts"),
    [("node/bank", []), ("client/dmv", []), ("authority", []), ("node/dmv", ["bank.example"])],
)
def test_a_request_for_an_unexpected_subject_is_rejected(workflow, name, hosts):
    assert is_rejected_with(
        workflow.approve_request(*workflow.create_request(name, hosts), "node/dmv"), "you agreed to"
    )


@pytest.mark.parametrize(
    "extra", [x509.DNSName("authority.fedid"), x509.UniformResourceIdentifier("spiffe://fedid/operator")]
)
def test_a_second_name_is_refused_in_a_request_and_in_an_answer(workflow, extra):
    request, _ = workflow.create_request("matcher")
    subject, key = (
        CertificateSubject.from_identity(PartyIdentity(PartyRole.MATCHER), ()),
        load_or_create_key(workflow.get_party_directory("matcher") / "tls/pending.key"),
    )
    subject_with_extra_name = CertificateSubject(subject.identity, (*subject.alternative_names, extra))
    request.write_bytes(encode_pem(build_signing_request(subject_with_extra_name, key)))
    assert is_rejected_with(
        workflow.approve_request(request, compute_fingerprint(read_certificate_request(request)), "matcher"),
        "you agreed to",
    )

    authority = CertificateAuthority(workflow.ca_directory)
    request.write_bytes(
        encode_pem(
            authority.sign_certificate(subject_with_extra_name, key.public_key(), timedelta(1)),
            authority.certificate,
        )
    )
    assert is_rejected_with(finish_matcher(workflow, request), "you asked for")


@pytest.mark.parametrize(
    "options",
    [
        build_identity_options("node"),
        build_identity_options("node/self"),
        build_identity_options("matcher/dmv"),
        build_identity_options("client/dmv", ["dmv.example"]),
        *(
            build_identity_options("matcher", [host])
            for host in ("Bank.Node.FEDID.", "*.example", "a.example:1", "10.0.0.256")
        ),
    ],
)
def test_invalid_request_options_write_no_files(tmp_path, options):
    assert (
        run_fedid("join", "request", tmp_path / "own", *options, "--out", tmp_path / "r.csr").exit_code == 2
    )
    assert not list(tmp_path.iterdir())


def test_a_repeated_request_keeps_its_fingerprint_and_the_secret(workflow):
    first = (
        workflow.create_request("node/dmv")[1],
        (workflow.get_party_directory("node/dmv") / "secret").read_text(),
    )
    assert first == (
        workflow.create_request("node/dmv")[1],
        (workflow.get_party_directory("node/dmv") / "secret").read_text(),
    )


def test_approve_never_overwrites_a_private_key(workflow):
    key = shutil.copyfile(workflow.ca_directory / "ca.key", workflow.ca_directory.with_name("answer.pem"))
    assert is_rejected_with(
        workflow.approve_request(*workflow.create_request("operator"), "operator"), "holds something else"
    )
    assert key.read_text() == (workflow.ca_directory / "ca.key").read_text()


def test_a_mistyped_directory_creates_no_second_ca(workflow, tmp_path):
    assert run_fedid_checked("join", "found", workflow.ca_directory).stdout.strip() == workflow.ca_fingerprint
    request = workflow.create_request("operator")
    assert is_rejected_with(run_fedid("join", "found", workflow.get_party_directory("operator")), "not empty")
    workflow.ca_directory = tmp_path / "mistyped"
    assert (
        is_rejected_with(workflow.approve_request(*request, "operator"), "ca.key is missing")
        and not workflow.ca_directory.exists()
    )


@pytest.mark.parametrize(
    ("is_terminal", "is_confirmed", "exit_code"), [(True, True, 0), (True, False, 2), (False, True, 2)]
)
def test_a_fingerprint_that_is_not_given_must_be_confirmed(
    workflow, tmp_path, is_terminal, is_confirmed, exit_code
):
    response_path = workflow.obtain_certificate("operator")
    request, request_fingerprint = workflow.create_request("operator")
    with (
        patch("sys.stdin.isatty", return_value=is_terminal),
        patch("typer.confirm", return_value=is_confirmed),
    ):
        options = ["--ca", workflow.ca_directory, "--out", tmp_path / "answer.pem"]
        approved = run_fedid("join", "approve", request, *build_identity_options("operator"), *options)
        finished = run_fedid(
            "join", "finish", workflow.get_party_directory("operator"), response_path, AUTHORITY
        )
    assert (approved.exit_code, finished.exit_code) == (exit_code, exit_code)
    assert request_fingerprint in approved.stderr and workflow.ca_fingerprint in finished.stderr


def test_finish_accepts_only_a_valid_response_from_the_confirmed_ca(workflow, tmp_path):
    directory, other_ca = workflow.get_party_directory("matcher"), CertificateAuthority(tmp_path / "other")
    assert is_rejected_with(
        finish_matcher(workflow, workflow.obtain_certificate("operator")), "No request is waiting"
    )
    valid_response = workflow.obtain_certificate("matcher")
    assert is_rejected_with(finish_matcher(workflow, workflow.obtain_certificate("operator")), "another key")

    trusted_ca, key = (
        CertificateAuthority(workflow.ca_directory),
        load_or_create_key(directory / "tls/pending.key").public_key(),
    )
    subject, day = CertificateSubject.from_identity(PartyIdentity(PartyRole.MATCHER), ()), timedelta(1)
    for certificates, expected_message in [
        (
            [other_ca.sign_certificate(subject, key, day), other_ca.certificate],
            "no root certificate with that fingerprint",
        ),
        (
            [other_ca.sign_certificate(subject, key, day), other_ca.certificate, trusted_ca.certificate],
            "another certificate authority",
        ),
        ([other_ca.sign_certificate(subject, key, day), trusted_ca.certificate], "altered"),
        (
            [trusted_ca.sign_certificate(subject, key, timedelta(seconds=-60)), trusted_ca.certificate],
            "expired",
        ),
    ]:
        (tmp_path / "false.pem").write_bytes(encode_pem(*certificates))
        assert is_rejected_with(finish_matcher(workflow, tmp_path / "false.pem"), expected_message)
    der = trusted_ca.sign_certificate(subject, key, day).public_bytes(Encoding.DER)
    for damaged in (der[:-1], der.replace(b"federation", b"\xffederation")):
        (tmp_path / "false.cer").write_bytes(damaged)
        assert is_rejected_with(finish_matcher(workflow, tmp_path / "false.cer"), "damaged")
    assert {path.name for path in directory.rglob("*")} == {"tls", "pending.key", "pending.csr"}
    assert finish_matcher(workflow, valid_response).exit_code == 0


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ([], "needs --authority"),
        ([AUTHORITY, "--model=sface"], "no use for --model"),
        (["--authority=https://keys.example.org"], "not an address"),
        ([AUTHORITY, "--listen=0.0.0.0:70000"], "not an address"),
    ],
)
def test_invalid_settings_leave_the_request_pending(workflow, options, expected_message):
    response_path, fingerprint_option = (
        workflow.obtain_certificate("matcher"),
        f"--ca-fingerprint={workflow.ca_fingerprint}",
    )
    assert is_rejected_with(
        run_fedid(
            "join",
            "finish",
            workflow.get_party_directory("matcher"),
            response_path,
            fingerprint_option,
            *options,
        ),
        expected_message,
    )
    assert finish_matcher(workflow, response_path).exit_code == 0


def test_a_renewal_changes_the_key_and_the_certificate_and_nothing_else(workflow, tmp_path):
    directory = workflow.join_federation("authority", "--member=dmv", hosts=HOSTS)

    def read_files():
        return {path.name: path.read_bytes() for path in directory.rglob("*") if path.is_file()}

    files_before = read_files()
    response_path = workflow.obtain_certificate("authority", HOSTS, requested_hosts=())
    assert files_before.items() <= read_files().items()
    assert is_rejected_with(
        run_fedid("join", "finish", directory, response_path, "--member=bank"), "kept as it is"
    )
    run_fedid_checked("join", "finish", directory, response_path)
    assert {name for name, _ in files_before.items() ^ read_files().items()} == {"tls.key", "tls.crt"}
    assert len(list(workflow.ca_directory.glob("issued/authority/*.crt"))) == 2
    assert is_rejected_with(
        run_fedid(
            "join", "request", directory, *build_identity_options("matcher"), "--out", tmp_path / "r.csr"
        ),
        "belongs to authority",
    )

    workflow.ca_directory = tmp_path / "holder/other"
    other = run_fedid_checked("join", "found", workflow.ca_directory).stdout.strip()
    response_path = workflow.obtain_certificate("authority", HOSTS)
    assert is_rejected_with(
        run_fedid("join", "finish", directory, response_path), "another certificate authority"
    )
    fingerprints = [workflow.ca_fingerprint, other]
    run_fedid_checked(
        "join", "finish", directory, response_path, *(f"--ca-fingerprint={item}" for item in fingerprints)
    )
    assert list(map(compute_fingerprint, read_certificates(directory / "tls/ca.crt"))) == fingerprints


def test_a_trial_federation_keeps_its_hosts_through_both_kinds_of_renewal(tmp_path):
    scaffold.create_federation(tmp_path / "fed", "resnet", ["dmv"], 7300)
    node, request, response_path = (
        build_identity_options("node/dmv", HOSTS),
        tmp_path / "r.csr",
        tmp_path / "a.pem",
    )
    request_fingerprint = run_fedid_checked(
        "join", "request", tmp_path / "fed/dmv", *node, "--out", request
    ).stdout
    options = ["--ca", tmp_path / "fed/ca", "--fingerprint", request_fingerprint, "--out", response_path]
    run_fedid_checked("join", "approve", request, *node, *options)
    run_fedid_checked("join", "finish", tmp_path / "fed/dmv", response_path)
    assert scaffold.renew_certificates(tmp_path / "fed") == 5
    assert list_hosts(read_certificates(tmp_path / "fed/dmv/tls/tls.crt")[0]) == sorted(HOSTS)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs OpenSSL")
def test_an_external_ca_can_sign_the_request(workflow, tmp_path):
    def run_openssl(command):
        return subprocess.check_output(f"openssl {command}", shell=True, cwd=tmp_path, text=True)

    def sign_request(options, extensions=""):
        (tmp_path / "extensions").write_text(f"subjectKeyIdentifier=hash\n{extensions}")
        run_openssl(
            f"x509 -req -in {request} -CA sub.crt -CAkey sub.key -extfile extensions -out own.crt {options}"
        )
        return [tmp_path / name for name in ("root.crt", "own.crt", "sub.crt")]

    create_ca_command = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-384 -noenc -addext basicConstraints=CA:TRUE"
    )
    run_openssl(f"{create_ca_command} -subj /CN=Root -keyout root.key -out root.crt")
    run_openssl(
        f"{create_ca_command} -subj /CN=Issuing -keyout sub.key -out sub.crt -CA root.crt -CAkey root.key"
    )
    root = run_openssl("x509 -in root.crt -noout -fingerprint -sha256")
    request, request_fingerprint = workflow.create_request("matcher", HOSTS)
    assert request_fingerprint.replace("-", "") in run_openssl(
        f"req -in {request} -outform DER | openssl sha256"
    )

    copy_option = "-copy_extensions copy"
    assert is_rejected_with(finish_matcher(workflow, *sign_request(""), ca=root), "subject alternative names")
    assert is_rejected_with(
        finish_matcher(workflow, *sign_request(copy_option, "basicConstraints=CA:TRUE"), ca=root), "CA:TRUE"
    )
    for key_usage in ("serverAuth", "clientAuth"):
        assert is_rejected_with(
            finish_matcher(workflow, *sign_request(copy_option, f"extendedKeyUsage={key_usage}"), ca=root),
            "purpose",
        )
    assert is_rejected_with(finish_matcher(workflow, *sign_request(copy_option)[:2], ca=root), "CN=Issuing")
    assert is_rejected_with(finish_matcher(workflow, tmp_path / "sub.key", ca=root), "private key")

    sign_request(f"{copy_option} -outform DER")
    run_openssl("crl2pkcs7 -nocrl -certfile root.crt -certfile sub.crt -outform DER -out chain.p7b")
    assert finish_matcher(workflow, tmp_path / "own.crt", tmp_path / "chain.p7b", ca=root).exit_code == 0
    tls = workflow.get_party_directory("matcher") / "tls"
    assert [item.subject.rfc4514_string() for item in read_certificates(tls / "tls.crt")] == [
        "CN=matcher",
        "CN=Issuing",
    ]
    assert (tls / "ca.crt").read_text() == (tmp_path / "root.crt").read_text()
