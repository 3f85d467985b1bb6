"""Rendering of a PDF's first page as an image.

Nothing in a PDF bounds the time or memory that rendering takes. PDFium can't be interrupted, and isn't
thread-safe. Each page is therefore rendered in a subprocess with resource limits.
"""

import resource
import subprocess
import sys

_PASSWORD_REQUIRED_EXIT_CODE = 3
# This only stops a process that stalls without using CPU time. It is long so that load fails no valid page.
_RENDER_TIMEOUT_SECONDS = 60


class PdfPasswordError(Exception):
    """The file needs a password."""


class PdfResourceLimitError(Exception):
    """The page took more time or memory than it was allowed."""


def render_first_page(data: bytes, long_side: int, max_memory_bytes: int, max_cpu_seconds: int) -> bytes:
    """Return the first page as a PPM file, or empty bytes if the PDF is damaged."""
    command = [sys.executable, __file__, *map(str, (long_side, max_memory_bytes, max_cpu_seconds))]
    try:
        process = subprocess.run(
            command, input=data, capture_output=True, timeout=_RENDER_TIMEOUT_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise PdfResourceLimitError from None
    if process.returncode == _PASSWORD_REQUIRED_EXIT_CODE:
        raise PdfPasswordError
    if (
        process.returncode < 0
    ):  # The kernel killed it at the CPU limit, or PDFium aborted at the memory limit.
        raise PdfResourceLimitError
    return process.stdout


def _render_page_to_stdout(long_side: int, max_memory_bytes: int, max_cpu_seconds: int) -> None:
    # A core dump would put the document on the disk.
    limits = {
        resource.RLIMIT_DATA: max_memory_bytes,
        resource.RLIMIT_CPU: max_cpu_seconds,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        resource.setrlimit(kind, (limit, limit))
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(sys.stdin.buffer.read())
    except pypdfium2.PdfiumError as error:
        sys.exit(_PASSWORD_REQUIRED_EXIT_CODE if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD else 1)
    document.init_forms()  # An application form may hold its photo in a field.
    page = document[0]
    # PDFium rounds the size up, so the scale is slightly reduced.
    image = page.render(scale=(long_side - 0.01) / max(page.get_size())).to_pil()
    image.convert("RGB").save(sys.stdout.buffer, "PPM")


if __name__ == "__main__":
    _render_page_to_stdout(*map(int, sys.argv[1:]))
