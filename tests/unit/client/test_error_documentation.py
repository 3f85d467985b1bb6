"""docs/errors.md agrees with the reasons and limits in the code."""

import re
from pathlib import Path

from fedid import Reason, documents, identifiers
from fedid_agency import paging
from fedid_agency.staff import actors, certificate_authority, registry
from fedid_console import security
from fedid_console.files import registry as upload_registry
from fedid_console.files import storage
from fedid_core import limits

PAGE = (Path(__file__).parents[3] / "docs/errors.md").read_text()


def test_every_reason_is_listed_with_its_status() -> None:
    documented = re.findall(r"^\| `(\w+)` \| (\w+) \| (yes|no) \|", PAGE, re.MULTILINE)
    assert sorted(documented) == sorted(
        (reason.name, reason.code.name, "yes" if reason.retryable else "no") for reason in Reason
    )


def test_documented_limits_match_the_constants() -> None:
    assert re.findall(
        r"\| (\d[\d,]* \w+)[^|]*\|$", PAGE.partition("These limits have other reasons")[0], re.MULTILINE
    ) == [
        f"{limits.MAX_PHOTO_BYTES >> 20} MiB",
        f"{limits.MAX_PHOTO_PIXELS // 10**6} megapixels",
        f"{limits.MAX_PDF_SECONDS} s",
        f"{identifiers.MAX_FIELD_CHARACTERS} characters",
        f"{documents.MAX_DOCUMENT_CHARACTERS:,} characters",
        f"{identifiers.MAX_ID_CHARACTERS} characters",
        f"{identifiers.MAX_DOCUMENT_NUMBERS} document",
        f"{limits.MAX_NOTE_CHARACTERS:,} characters",
        f"{limits.MAX_DUPLICATE_PAIRS:,} pairs",
        f"{limits.MAX_PKI_FILE_BYTES >> 20} MiB",
        f"{limits.MAX_DELETE_IDS:,} ids",
        f"{limits.MAX_RESOLVE_REFERENCES:,} references",
        f"{limits.MAX_RECHECK_RECEIPTS:,} receipts",
        f"{paging.MAX_PAGE_SIZE:,} items",
        f"{actors.MAX_NAME_CHARACTERS} characters",
        f"{registry.MAX_STAFF_MEMBERS:,} members",
        f"{certificate_authority._MAX_REQUEST_BYTES >> 10} KiB",
        f"{security.MAX_FORM_BYTES >> 20} MiB",
        f"{security.MAX_UPLOAD_BYTES >> 30} GiB",
        f"{storage.MAX_UPLOAD_FILES:,} photos",
        f"{upload_registry.MAX_JOBS_PER_USER} uploads",
        f"{limits.MAX_MESSAGE_BYTES >> 20} MiB",
    ]
