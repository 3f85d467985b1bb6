"""Setting up and running a federation from the command line."""

import json
import re
import shutil
import signal
import subprocess
import sys
from urllib.parse import urljoin
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import pytest

from fedid_cli.local import scaffold
from tests.support.cli_runner import run_fedid

FEDID = [sys.executable, "-m", "fedid_cli"]


def run_in_subprocess(*arguments):
    return subprocess.run([*FEDID, *map(str, arguments)], capture_output=True, text=True, timeout=600)


@pytest.mark.parametrize("name", ["DMV", "matcher", "../up", "a.b", ""])
def test_init_refuses_a_bad_name_and_writes_nothing(tmp_path, name):
    assert run_fedid("init", tmp_path / "fed", "--agency", name).exit_code == 2
    assert not (tmp_path / "fed").exists()


def test_init_never_overwrites_and_keeps_secrets_private(tmp_path):
    assert run_fedid("init", tmp_path).exit_code == 0
    secret = (tmp_path / "authority/secret").read_bytes()
    assert "not empty" in run_fedid("init", tmp_path).stderr
    assert (tmp_path / "authority/secret").read_bytes() == secret
    assert {path.stat().st_mode & 0o77 for path in [*tmp_path.rglob("*.key"), *tmp_path.rglob("secret")]} == {
        0
    }


def test_an_unknown_setting_is_reported_at_startup(tmp_path):
    run_fedid("init", tmp_path)
    config = tmp_path / "matcher/config.toml"
    config.write_text(config.read_text() + "queue_limt = 3\n")
    failed = run_in_subprocess("serve", "matcher", "--config", config)
    assert failed.returncode == 2 and "queue_limt" in failed.stderr


@pytest.mark.slow
def test_up_serves_an_onboarded_agency_and_stops_on_sigterm(tmp_path):
    run_fedid("init", tmp_path, "--agency", "dmv", "--port", scaffold.find_free_port_range(10))
    run_fedid("onboard", tmp_path, "library")
    policy = tmp_path / "authority/policy.toml"
    policy.write_text(policy.read_text().replace('["dmv"]', '["dmv", "library"]'))
    with subprocess.Popen([*FEDID, "up", tmp_path], stdout=subprocess.PIPE, text=True) as up:
        try:
            assert "ready" in up.stdout.readline()
            status = json.loads(run_in_subprocess("status", tmp_path, "--json").stdout)
        finally:
            up.send_signal(signal.SIGTERM)
    assert (list(status["agencies"]), status["problems"], up.returncode) == (["dmv", "library"], [], 0)
    assert status["matcher_device"] and run_fedid("status", tmp_path).exit_code == 2
    shutil.rmtree(tmp_path)  # The keys take gigabytes.


@pytest.mark.slow
def test_the_demo_runs_on_clip():
    demo = run_in_subprocess("demo", "--model", "clip")
    assert demo.returncode == 0 and demo.stdout.count("answered") == 10
    assert "expected no match, answered match" not in demo.stdout


@pytest.mark.slow
def test_the_demo_defaults_to_sface_and_leaves_a_console_with_its_cases():
    with subprocess.Popen([*FEDID, "demo", "--console"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            output = ""
            while not (announcement := re.search(r"console: (http\S+)", output)):
                line = demo.stdout.readline()
                assert line, output
                output += line
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            with browser.open(announcement[1]) as first_page:
                cases_url = urljoin(first_page.url, "cases")
            with browser.open(cases_url) as response:
                case_queue = response.read().decode()
        finally:
            demo.send_signal(signal.SIGTERM)
            demo.communicate()
    assert "Bundle: sface" in output and "15 of 15 answers were as expected" in output
    assert "application-4711" in case_queue and demo.returncode == 0
