"""The highest revision of each node's staff registry, by which a node detects that it was rolled back."""

import json
import threading
from pathlib import Path

from fedid.formats import check_format
from fedid_core.storage import files

FORMAT_VERSION = 1


class StaffRevisionFile:
    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._revisions: dict[str, int] = {}
        if path.exists():
            document = json.loads(path.read_bytes())
            check_format(document["format"], FORMAT_VERSION, str(path))
            self._revisions = document["revisions"]

    def record_revision(self, agency: str, revision: int) -> int:
        """Return the highest revision that the agency has reported, including this one."""
        with self._lock:
            if revision > self._revisions.get(agency, 0):
                revisions = self._revisions | {agency: revision}
                document = json.dumps({"format": FORMAT_VERSION, "revisions": revisions})
                files.write_file(self._path, document.encode())
                self._revisions = revisions
            return self._revisions.get(agency, 0)
