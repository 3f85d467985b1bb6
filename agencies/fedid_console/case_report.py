"""The self-contained page of `fedid cases report`, which shares the console's templates and styles."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import resources

from fedid import Case
from fedid_console.comparison import build_comparison
from fedid_console.template_helpers import register_template_helpers
from fedid_console.templating import TEMPLATES
from fedid_ingest.tables import TableRow


def render_report(cases: Sequence[Case], rows_by_key: Mapping[str, Sequence[TableRow]]) -> Iterator[str]:
    """Yield the page in parts, so that only one case's photos are in memory at a time."""
    register_template_helpers(TEMPLATES)
    return TEMPLATES.get_template("case_report.html").generate(
        sections=((case, build_comparison(case, rows_by_key)) for case in cases),
        stylesheet=(resources.files("fedid_console") / "static/console.css").read_text(encoding="utf-8"),
    )
