"""The commands that download, train, calibrate and evaluate bundles, which docs/models.md describes."""

from collections import Counter
from collections.abc import Callable
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fedid.errors import FedidError, Reason
from fedid_cli.options.agency import parse_table_options
from fedid_cli.options.groups import add_option_groups
from fedid_cli.rendering.model_reports import open_progress_tracker, print_calibration_report, print_table
from fedid_cli.rendering.output import JsonOption, print_diagnostic, print_json

if TYPE_CHECKING:
    from fedid_ingest.tables import PersonTable, TableOptions

app = typer.Typer()
models_app = typer.Typer(help="Get, train and calibrate models.", no_args_is_help=True)
app.add_typer(models_app, name="models")

_ONNX_HELP_PANEL = "An ONNX face model"

GalleryArgument = Annotated[Path, typer.Argument(metavar="GALLERY.csv", help="The enrolled records.")]
ProbesArgument = Annotated[
    Path, typer.Argument(metavar="PROBES.csv", help="The people to check. An equal id is the same person.")
]
ModelOption = Annotated[str, typer.Option(help="sface, resnet, clip or a bundle's directory.")]
OutputDirectoryOption = Annotated[Path, typer.Option(help="A new or empty directory for the result.")]
SeedOption = Annotated[int, typer.Option(min=0)]
CacheOption = Annotated[
    Path | None, typer.Option(help="A file that caches embeddings between runs. Protect it like the photos.")
]


class DownloadableModel(str, Enum):
    SFACE = "sface"
    RESNET = "resnet"


@models_app.command()
def fetch(
    models: Annotated[
        list[DownloadableModel] | None, typer.Argument(help="By default both.", show_default=False)
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Another location of dlib's .bz2 files.")
    ] = None,
) -> None:
    """Download the built-in bundles' face models from their publishers, into FEDID_MODEL_DIR if it is set."""
    from fedid_models.bundles import weights

    dlib = (weights.LANDMARK_WEIGHTS, weights.RESNET_WEIGHTS)
    downloads: dict[DownloadableModel, list[Callable[[], Path]]] = {
        DownloadableModel.SFACE: [weights.YUNET_WEIGHTS.fetch_file, weights.SFACE_WEIGHTS.fetch_file],
        DownloadableModel.RESNET: [
            partial(file.fetch_file, mirror or weights.DLIB_MODELS_URL) for file in dlib
        ],
    }
    # A mirror has only dlib's files, and a user who needs one may be unable to reach Hugging Face.
    requested_models = models or ([DownloadableModel.RESNET] if mirror else list(DownloadableModel))
    failures = []
    with open_progress_tracker() as track_progress:
        for model in track_progress(requested_models, "Downloading"):
            try:
                print(*[download() for download in downloads[model]], sep="\n")
            except FedidError as error:  # The other model's site may still be reachable.
                failures.append(error.message)
    if failures:
        raise FedidError(Reason.MODEL_UNAVAILABLE, " ".join(failures))


@app.command()
@models_app.command()
def dataset(
    output_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or empty directory for the tables.")
    ],
    photos: Annotated[
        list[Path] | None, typer.Option(help="A directory with one subdirectory per person. Repeatable.")
    ] = None,
    people: Annotated[
        int | None, typer.Option(min=1, help="By default those with photos, or else the paper's 36,661.")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Generate synthetic names, addresses and birth dates, split for training, calibration and testing."""
    from fedid_training.synthetic import dataset as tables

    _require_empty_directory(output_directory)
    photos_by_person = tables.find_photos_by_person(photos or [])
    people = people or len(photos_by_person) or tables.PAPER_PERSON_COUNT
    if people > len(photos_by_person):
        print_diagnostic(
            f"There are photos of {len(photos_by_person):,} people, not {people:,}. The rest have no photo."
        )
    with open_progress_tracker() as track_progress:
        row_counts = tables.write_tables(
            tables.generate_rows(photos_by_person, people, seed, track_progress), output_directory
        )
    if as_json:
        print_json(
            {"people": people, "people_with_photos": min(people, len(photos_by_person)), "rows": row_counts}
        )
    else:
        print(
            *(f"{output_directory / table}.csv: {count:,} rows" for table, count in row_counts.items()),
            sep="\n",
        )


@app.command()
@models_app.command()
@add_option_groups(table_options=parse_table_options)
def train(
    table_path: Annotated[Path, typer.Argument(metavar="TRAIN.csv", help="An equal id is the same person.")],
    out: OutputDirectoryOption,
    model: Annotated[
        str, typer.Option(help="sface, resnet, clip, or an ONNX face model: a file or hf://OWNER/REPO/FILE.")
    ] = "sface",
    preset: Annotated[Literal["default", "paper"], typer.Option()] = "default",
    epochs: Annotated[int | None, typer.Option(min=1, help="Instead of the preset's.")] = None,
    seed: SeedOption = 0,
    cache: Annotated[
        Path | None, typer.Option(help="The file of embeddings. By default embeddings.sqlite by the table.")
    ] = None,
    bgr: Annotated[
        bool, typer.Option("--bgr", help="Its channel order is BGR.", rich_help_panel=_ONNX_HELP_PANEL)
    ] = False,
    pixel_mean: Annotated[
        float | None,
        typer.Option(
            help="Subtracted from each pixel. By default 127.5, unless the model normalizes its input.",
            rich_help_panel=_ONNX_HELP_PANEL,
        ),
    ] = None,
    pixel_std: Annotated[
        float | None,
        typer.Option(
            min=1, help="Then divides each pixel, with the same default.", rich_help_panel=_ONNX_HELP_PANEL
        ),
    ] = None,
    *,
    table_options: "TableOptions",
) -> None:
    """Fit a new bundle's heads on frozen encoders. `fedid calibrate` then sets its thresholds."""
    from fedid_training import workflows

    _require_empty_directory(out)
    rows = list(_open_table(table_path, table_options))
    backbones = workflows.select_backbones(model, bgr, pixel_mean, pixel_std)
    with open_progress_tracker() as track_progress:
        manifest = workflows.train_bundle(
            backbones,
            rows,
            out,
            preset_name=preset,
            epoch_count=epochs,
            seed=seed,
            cache_path=cache or table_path.with_name("embeddings.sqlite"),
            track_progress=track_progress,
        )
    print(*(f"{name.replace('_', ' ')}: {value}" for name, value in manifest.training.items()), sep="\n")
    print_diagnostic(f"Next, on other people: fedid calibrate GALLERY.csv PROBES.csv --model {out}")


@app.command()
@models_app.command()
@add_option_groups(table_options=parse_table_options)
def calibrate(
    gallery_path: GalleryArgument,
    probes_path: ProbesArgument,
    model: ModelOption = "sface",
    out: Annotated[
        Path | None, typer.Option(help="A new or empty directory. By default the bundle is updated in place.")
    ] = None,
    verify_fmr: Annotated[float, typer.Option(min=1e-9, max=0.5, help="For strangers.")] = 1e-4,
    search_fpir: Annotated[float, typer.Option(min=1e-9, max=0.5, help="For each gallery size.")] = 1e-3,
    stolen_details_fmr: Annotated[float, typer.Option(min=1e-9, max=0.5, help="For the face gate.")] = 1e-3,
    safety: Annotated[float, typer.Option(min=1, help="Aim at each rate divided by this.")] = 2.0,
    families: Annotated[
        int, typer.Option(min=1, help="Synthetic relatives to generate of each kind.")
    ] = 1000,
    cache: CacheOption = None,
    as_json: JsonOption = False,
    *,
    table_options: "TableOptions",
) -> None:
    """Set a bundle's thresholds against hard impostors. Use people that it wasn't trained on."""
    from fedid_models.bundles.bundle import BUILT_IN_BUNDLE_NAMES, EncoderModel
    from fedid_training import workflows
    from fedid_training.calibration.objectives import ErrorRateTargets

    if out:
        _require_empty_directory(out)
    elif model in BUILT_IN_BUNDLE_NAMES:
        raise FedidError(Reason.FIELD_MISSING, "A built-in bundle can't be changed. Give --out DIR.", "out")
    bundle = EncoderModel.from_name_or_path(model)
    with open_progress_tracker() as track_progress:
        report = workflows.calibrate_bundle(
            bundle,
            list(_open_table(gallery_path, table_options)),
            list(_open_table(probes_path, table_options)),
            out or bundle.directory,
            targets=ErrorRateTargets(verify_fmr, search_fpir, stolen_details_fmr, safety=safety),
            family_count=families,
            cache_path=cache,
            track_progress=track_progress,
            report_rejections=_print_rejection_counts,
        )
    if as_json:
        print_json(report.model_dump(mode="json"))
    else:
        print_calibration_report(report)


def _print_rejection_counts(counts: Counter[str]) -> None:
    print_diagnostic("Left out: " + ", ".join(f"{count:,} {reason}" for reason, count in counts.items()))


@app.command()
@add_option_groups(table_options=parse_table_options)
def evaluate(
    gallery_path: GalleryArgument,
    probes_path: ProbesArgument,
    model: ModelOption = "sface",
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write tables and plots.")] = None,
    group_by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN",
            help="Group the figures by a column's values, instead of by similar faces. Repeatable.",
        ),
    ] = None,
    encrypted: Annotated[
        bool, typer.Option("--encrypted", help="Add rows from real CKKS runs under a temporary key.")
    ] = False,
    encrypted_probes: Annotated[int, typer.Option(min=1, help="How many probes to encrypt.")] = 100,
    cache: CacheOption = None,
    as_json: JsonOption = False,
    *,
    table_options: "TableOptions",
) -> None:
    """Measure a bundle: the paper's table, and the error rates at the bundle's own thresholds."""
    from fedid_models.bundles.bundle import Bundle
    from fedid_training import workflows

    if report and (report.is_dir() or not report.parent.is_dir()):
        raise FedidError(Reason.FIELD_INVALID, "--report needs a file in a directory that exists.", "report")
    with open_progress_tracker() as track_progress:
        result = workflows.evaluate_bundle(
            Bundle.from_name_or_path(model),
            _open_table(gallery_path, table_options),
            _open_table(probes_path, table_options),
            group_columns=group_by or (),
            encrypted_probe_count=encrypted_probes if encrypted else 0,
            cache_path=cache,
            track_progress=track_progress,
        )
    if report:
        report.write_text(result.as_html(), encoding="utf-8")
    if as_json:
        print_json(result.as_json())
        return
    for section in result.build_sections():
        print_table(section.title, section.headings, section.rows)


def _open_table(path: Path, table_options: "TableOptions") -> "PersonTable":
    from fedid_ingest.tables import PersonTable

    return PersonTable(path, table_options, require_unique_ids=False)


def _require_empty_directory(directory: Path) -> None:
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        message = f"{directory} is in use. Give a new or empty directory."
        raise FedidError(Reason.FIELD_INVALID, message, "out")
