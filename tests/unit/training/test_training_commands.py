"""The `dataset`, `train`, `calibrate` and `evaluate` commands, run in sequence.

No large enough set of faces may be redistributed, so the photos are placeholder files whose features are
inserted into the feature cache. Everything after the face model is real.
"""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from fedid.errors import FedidError
from fedid_cli.commands.models import app
from fedid_core.rules.schema import Mode, PersonField
from fedid_models.bundles.bundle import Bundle
from fedid_models.bundles.weights import LANDMARK_WEIGHTS, SFACE_WEIGHTS, YUNET_WEIGHTS
from fedid_training.feature_cache import FeatureCache

pytestmark = pytest.mark.slow

PERSON_COUNT = 400


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def build_table_arguments(root, split):
    return *(root / f"data/{split}-{side}.csv" for side in ("gallery", "probes")), "--cache", root / "cache"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root, random, features = tmp_path_factory.mktemp("models"), np.random.default_rng(0), {}
    versions = [
        Bundle.from_name_or_path(name).manifest.backbones.face_version for name in ("sface", "resnet")
    ]
    for person, face in enumerate(random.normal(size=(PERSON_COUNT, 128))):
        (root / f"=faces/{person}").mkdir(parents=True)
        for photo in (root / f"=faces/{person}/{k}.jpg" for k in range(2)):
            photo.write_text(str(photo))
            keys = [FeatureCache.compute_key(version, photo.read_bytes()) for version in versions]
            features |= dict.fromkeys(keys, face + 0.5 * random.normal(size=128))
    FeatureCache(root / "cache").put_vectors(features)
    run_command("models", "dataset", root / "data", "--photos", root / "=faces")
    bundle = root / "<b>undle"
    run_command("models", "train", root / "data/train.csv", "--out", bundle, "--cache", root / "cache")
    run_command("models", "calibrate", *build_table_arguments(root, "calibration"), "--model", bundle)
    return root


def test_targets_hold_on_test_split(root):
    report = root / "report.html"
    result = run_command(
        "evaluate",
        *build_table_arguments(root, "test"),
        "--model",
        root / "<b>undle",
        "--json",
        "--report",
        report,
    )
    metrics = json.loads(result.stdout)
    modes = metrics["modes"]
    assert set(modes) == {mode.value for mode in Mode if not mode.is_lead}
    for rates in (modes["score"], modes["feature"]):
        assert rates["eer"] < 0.01 and min(rates["tpr_at_fmr_1e-3"], rates["rank1"]) > 0.98
        assert rates["verify_fmr"] <= 1e-4 and rates["stolen_details_fmr"] <= 1e-3
        assert rates["search_fpir"] <= 1e-3 and rates["search_fnir"] < 0.1
        assert rates["false_name_fmr"] <= 0.01
        assert rates["false_birth_date_fmr"] == rates["birth_date_slip_fmr"] == 0
        assert rates["search_fnir_with_review"] <= 0.02 and rates["search_review_rate"] <= 0.05
    assert set(metrics["findings"]) == {field.value for field in PersonField}
    assert min(field[case] for field in metrics["findings"].values() for case in ("same", "different")) > 0.95
    assert (
        sum(group["trials"].get("verify_fnmr", 0) for group in metrics["groups"].values())
        == modes["score"]["trials"]["verify_fnmr"]
    )
    page = report.read_text()
    assert all(text in page for text in ("<svg", "DET", "ROC", "CMC", "&lt;b&gt;undle"))


def test_thresholds_rise_with_gallery_size_up_to_extrapolation_limit(root):
    face = Bundle.from_name_or_path(root / "<b>undle").rules.modes[Mode.FACE]
    scores = {"biometric": np.linspace(0, 1, 1001)}
    pass_counts = [
        (criteria.match.compute_margin(scores) > 0).sum() for criteria in (face.verify, *face.search)
    ]
    assert pass_counts == sorted(pass_counts, reverse=True) and pass_counts[0] > pass_counts[-1]
    with pytest.raises(FedidError, match="calibrated for at most"):
        face.get_tier(5_000)


def test_calibrating_resnet_keeps_its_templates_and_stops_false_details(root, tmp_path):
    run_command(
        "calibrate",
        *build_table_arguments(root, "calibration"),
        "--model",
        "resnet",
        "--out",
        tmp_path,
        "--families",
        30,
    )
    assert Bundle.from_name_or_path(tmp_path).digest == Bundle.from_name_or_path("resnet").digest
    metrics = json.loads(
        run_command(
            "evaluate", *build_table_arguments(root, "calibration"), "--model", tmp_path, "--json"
        ).stdout
    )
    rates = metrics["modes"]["score"]
    # Evaluation generates new claims, and 80 people are too few to calibrate to 1%.
    assert max(rates["false_name_fmr"], rates["false_birth_date_fmr"]) < 0.05
    assert rates["verify_fnmr"] < 0.2 and not metrics["findings"]


def test_tables_without_birth_dates_can_be_calibrated_on(root, tmp_path):
    arguments = (*build_table_arguments(root, "calibration"), "--map", "dob=", "--json")
    report = json.loads(run_command("calibrate", *arguments, "--out", tmp_path).stdout)
    assert report["impostor_pairs"]["false_birth_date"] == 0 and report["modes"]["score"]["verify_fnmr"] < 0.1
    metrics = json.loads(run_command("evaluate", *arguments, "--model", tmp_path).stdout)
    assert "false_birth_date_fmr" not in metrics["modes"]["score"] and "birth_date" not in metrics["findings"]


def test_group_by_reports_rates_per_column_value(root):
    gallery, *rest = build_table_arguments(root, "test")
    header, *rows = gallery.read_text().splitlines()
    labelled = gallery.with_name("labelled.csv")
    labelled.write_text(
        "\n".join([f"{header},Site", *(f"{row},{'NS'[n % 2]}" for n, row in enumerate(rows[:60]))])
    )
    metrics = json.loads(run_command("evaluate", labelled, *rest, "--group-by", "site", "--json").stdout)
    assert {name: group["people"] for name, group in metrics["groups"].items()} == {"N": 30, "S": 30}
    for column in ("name", "no such column"):
        with pytest.raises(FedidError, match="--group-by"):
            run_command("evaluate", labelled, *rest, "--group-by", column)


def test_fetch_continues_after_failure_and_reports_missing_files(tmp_path, monkeypatch):
    for file in (SFACE_WEIGHTS, YUNET_WEIGHTS):
        (tmp_path / file.name).symlink_to(file.get_verified_path())
    monkeypatch.setenv("FEDID_MODEL_DIR", str(tmp_path))
    assert SFACE_WEIGHTS.name in run_command("models", "fetch", "sface").stdout
    result = CliRunner().invoke(app, ["models", "fetch", "resnet", "sface", "--mirror", tmp_path.as_uri()])
    assert SFACE_WEIGHTS.name in result.stdout and LANDMARK_WEIGHTS.name in result.exception.message


def test_failed_rows_are_counted_and_a_table_without_photos_gets_one_mode(tmp_path):
    (tmp_path / "gallery.csv").write_text("id,name,photo\n1,Ann Pham,\n2,Jon Diaz,\n3,,\n4,Li Wei,gone.jpg\n")
    (tmp_path / "probes.csv").write_text("id,name\n1,Anne Pham\n")
    arguments = ("evaluate", tmp_path / "gallery.csv", tmp_path / "probes.csv")
    result = json.loads(run_command(*arguments, "--json").stdout)
    assert result["failures_to_enrol"] == {"FIELD_MISSING": 1, "PHOTO_UNREADABLE": 1}
    assert list(result["modes"]) == ["biographic"] and result["modes"]["biographic"]["rank1"] == 1
    assert "Rank 1" in run_command(*arguments).stdout
    with pytest.raises(FedidError, match="at least 30 people"):
        run_command("calibrate", *arguments[1:], "--out", tmp_path / "bundle")
    with pytest.raises(FedidError, match="at least 5 people"):
        run_command("train", tmp_path / "gallery.csv", "--model", "resnet", "--out", tmp_path / "bundle")
    assert not (tmp_path / "bundle").exists()


def test_dataset_warns_about_too_few_photos_and_escapes_formulas(root, tmp_path):
    result = run_command("dataset", tmp_path, "--photos", root / "=faces", "--people", PERSON_COUNT + 1)
    assert "photos of 400 people, not 401" in result.stderr
    assert not any(line.startswith("=") for line in (tmp_path / "train.csv").read_text().splitlines())


def test_commands_do_not_overwrite_existing_files(root):
    with pytest.raises(FedidError, match="in use"):
        run_command("dataset", root / "data", "--people", 1)
    with pytest.raises(FedidError, match="can't be used as a cache"):
        run_command("evaluate", *build_table_arguments(root, "test")[:2], "--cache", root / "data/train.csv")
    with pytest.raises(FedidError, match="built-in"):
        run_command("calibrate", *build_table_arguments(root, "calibration"), "--model", "resnet")
