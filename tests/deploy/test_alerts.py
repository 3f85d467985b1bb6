"""Each alert fires on its own fault, and none fires on a healthy party. promtool evaluates the rules."""

import subprocess

import pytest
import yaml

from tests.deploy.manifests import get_object, render_overlay

# Series in promtool's notation: a start, a step for each minute, and the number of minutes.
HEALTHY = {
    'up{job="fedid"}': "1+0x60",
    "fedid_ready": "1+0x60",
    "fedid_problems": "0+0x60",
    "fedid_queue_length": "2+0x60",
    "fedid_epoch_age_seconds": "0+60x60",
    "fedid_certificate_expiry_timestamp_seconds": "2600000+0x60",
    'fedid_rpc_seconds_count{method="Search"}': "0+10x60",
    'fedid_rpc_seconds_bucket{method="Search",le="8"}': "0+10x60",
    'fedid_rpc_seconds_bucket{method="Search",le="32"}': "0+10x60",
    'fedid_rpc_seconds_bucket{method="Search",le="+Inf"}': "0+10x60",
    'fedid_refusals_total{method="Search",reason="NO_FACE"}': "0+3x60",
}
FAULTS = {
    "FedidDown": {'up{job="fedid"}': "0+0x60"},
    "FedidNotReady": {"fedid_ready": "0+0x60"},
    "FedidFederationProblem": {"fedid_problems": "1+0x60"},
    "FedidDataAtRisk": {'fedid_refusals_total{method="Enroll",reason="DISK_FULL"}': "_x55 1+0x5"},
    "FedidCallsFailing": {'fedid_refusals_total{method="Search",reason="TIMED_OUT"}': "0+1x60"},
    "FedidCallsDenied": {'fedid_refusals_total{method="Search",reason="POLICY_DENIED"}': "0+2x60"},
    "FedidChecksSlow": {'fedid_rpc_seconds_bucket{method="Search",le="8"}': "0+5x60"},
    "FedidQueueLong": {"fedid_queue_length": "20+0x60"},
    "FedidCertificateExpiring": {"fedid_certificate_expiry_timestamp_seconds": "600000+0x60"},
    "FedidEpochOld": {"fedid_epoch_age_seconds": "8000000+60x60"},
}


@pytest.fixture(scope="module")
def rules():
    return get_object(render_overlay("alerts"), "PrometheusRule")["spec"]


def test_every_alert_has_a_case(rules):
    assert {rule["alert"] for group in rules["groups"] for rule in group["rules"]} == set(FAULTS)


@pytest.mark.parametrize("alert", [None, *FAULTS])
def test_a_fault_fires_its_alert_alone(tmp_path, rules, alert):
    series = HEALTHY | FAULTS.get(alert, {})
    firing = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "60m",
        "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
    }
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [firing],
    }
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "case.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [case]}))
    result = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "case.yaml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
