"""The steps of `fedid train`, `fedid calibrate` and `fedid evaluate`, from table rows to a saved result."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fedid.errors import FedidError, Reason
from fedid_ingest.tables import PersonTable, TableRow
from fedid_models.bundles.bundle import BUILT_IN_BUNDLE_NAMES, Bundle, EncoderModel
from fedid_models.bundles.manifest import TEXT_ENCODER_BY_BUNDLE, BackboneSpec, BundleManifest
from fedid_models.encoding.encoder import PersonEncoder
from fedid_training.bundle_writer import save_bundle, save_model
from fedid_training.calibration.calibrate import CalibrationReport, calibrate_rules
from fedid_training.calibration.objectives import ErrorRateTargets
from fedid_training.encoded_dataset import EncodedDataset
from fedid_training.evaluation.encrypted_comparison import compare_encrypted_with_plaintext
from fedid_training.evaluation.evaluate import evaluate_rules, generate_claims
from fedid_training.evaluation.report import EvaluationReport
from fedid_training.feature_cache import FeatureCache
from fedid_training.progress import ProgressTracker
from fedid_training.training.presets import TRAINING_PRESETS
from fedid_training.training.train import train_model

MAX_GROUP_COUNT = 50


def select_backbones(
    model: str, is_bgr: bool, pixel_mean: float | None, pixel_std: float | None
) -> BackboneSpec:
    """`model` is a built-in bundle's name, or an ONNX face model whose input the other arguments describe."""
    if model in BUILT_IN_BUNDLE_NAMES:
        return BackboneSpec.model_validate({"face": {"kind": model}, "text": TEXT_ENCODER_BY_BUNDLE[model]})
    from fedid_training.training.onnx_spec import build_onnx_spec

    return BackboneSpec(face=build_onnx_spec(model, is_bgr, pixel_mean, pixel_std), text="fields")


def train_bundle(
    backbones: BackboneSpec,
    rows: Sequence[TableRow],
    output_directory: Path,
    *,
    preset_name: str,
    epoch_count: int | None,
    seed: int,
    cache_path: Path,
    track_progress: ProgressTracker,
) -> BundleManifest:
    """Train the heads, and save an uncalibrated bundle. `epoch_count` overrides that of the preset."""
    preset = TRAINING_PRESETS[preset_name]
    preset = replace(preset, epochs=epoch_count or preset.epochs)
    manifest, heads = train_model(backbones, rows, preset, seed, FeatureCache(cache_path), track_progress)
    save_model(output_directory, manifest, heads, Path())
    return manifest


def calibrate_bundle(
    model: EncoderModel,
    gallery_rows: Sequence[TableRow],
    probe_rows: Sequence[TableRow],
    output_directory: Path,
    *,
    targets: ErrorRateTargets,
    family_count: int,
    cache_path: Path | None,
    track_progress: ProgressTracker,
    report_rejections: Callable[[Counter[str]], None],
) -> CalibrationReport:
    """Calibrate and save the bundle. `report_rejections` gets the unusable rows' counts, if there are any."""
    encoder = PersonEncoder(model, FeatureCache(cache_path))
    gallery = EncodedDataset.from_entries(encoder, gallery_rows, track_progress)
    probes = EncodedDataset.from_entries(encoder, probe_rows, track_progress)
    if rejection_counts := gallery.rejection_counts + probes.rejection_counts:
        report_rejections(rejection_counts)
    rules, report = calibrate_rules(model, encoder, gallery, probes, targets, family_count, track_progress)
    save_bundle(output_directory, model, rules, report)
    return report


def evaluate_bundle(
    bundle: Bundle,
    gallery_table: PersonTable,
    probe_table: PersonTable,
    *,
    group_columns: Sequence[str],
    encrypted_probe_count: int,
    cache_path: Path | None,
    track_progress: ProgressTracker,
) -> EvaluationReport:
    """Measure the error rates in plaintext, and repeat `encrypted_probe_count` probes under encryption."""
    gallery_rows, probe_rows = list(gallery_table), list(probe_table)
    groups = _assign_groups((gallery_table, probe_table), group_columns) if group_columns else None
    encoder = PersonEncoder(bundle, FeatureCache(cache_path))
    gallery = EncodedDataset.from_entries(encoder, gallery_rows, track_progress)
    probes = EncodedDataset.from_entries(encoder, probe_rows, track_progress)
    claims = generate_claims(bundle.rules, encoder, gallery, track_progress)
    evaluation = evaluate_rules(bundle.rules, gallery, probes, claims, groups, track_progress)
    report = EvaluationReport(bundle.name, gallery, probes, evaluation)
    if not encrypted_probe_count:
        return report
    from fedid_training.harness import compute_encrypted_decisions, compute_encrypted_scores

    circuit = compute_encrypted_scores, compute_encrypted_decisions
    comparison = compare_encrypted_with_plaintext(
        bundle.rules, gallery, probes, encrypted_probe_count, circuit, track_progress
    )
    return replace(report, encrypted=comparison)


def _assign_groups(tables: Sequence[PersonTable], columns: Sequence[str]) -> dict[str, str]:
    """Map each id to its values in `columns`, from its first row in a table that has all of the columns."""
    groups: dict[str, str] = {}
    for table in tables:
        indices = {heading.strip().casefold(): index for index, heading in enumerate(table.header.headings)}
        if all(column.casefold() in indices for column in columns):
            for row in table:
                cells = dict(enumerate(row.cells))
                values = (
                    cells.get(indices[column.casefold()], "").strip() or "not given" for column in columns
                )
                groups.setdefault(row.id, ", ".join(values))
    # A column with one value per person, such as the name, would put personal data in the report.
    if not 0 < (group_count := len(set(groups.values()))) <= MAX_GROUP_COUNT:
        message = (
            f"--group-by needs columns that one of the tables has, which make at most {MAX_GROUP_COUNT} "
            f"groups. These make {group_count:,}."
        )
        raise FedidError(Reason.FIELD_INVALID, message, "group_by")
    return groups
