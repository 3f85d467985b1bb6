"""Looks up a case's records in the agency's exports, without making a page wait for a long scan."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

from fedid import Case
from fedid_ingest.case_export_index import ExportIndex
from fedid_ingest.tables import TableOptions, TableRow

_MAX_WAIT_SECONDS = 0.5


class ExportReader:
    """Use it from one event loop. It starts to index the exports at once."""

    def __init__(self, paths: Sequence[Path], options: TableOptions) -> None:
        self.has_exports = bool(paths)
        self._index = ExportIndex(paths, options)
        self._refresh = self._start_refresh()

    @property
    def is_loading(self) -> bool:
        return not self._refresh.done()

    async def find_rows(self, case: Case) -> dict[str, list[TableRow]] | None:
        """Return the rows by record key, or None while a new or changed export is being indexed."""
        refresh = self._refresh = self._refresh if self.is_loading else self._start_refresh()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.shield(asyncio.wrap_future(refresh)), _MAX_WAIT_SECONDS)
            return await asyncio.to_thread(self._index.find_case_rows, [case])
        return None

    def _start_refresh(self) -> Future[None]:
        refresh: Future[None] = Future()

        def refresh_index() -> None:
            try:
                self._index.refresh_index()
                refresh.set_result(None)
            except Exception as error:
                refresh.set_exception(error)

        # A daemon thread doesn't delay the console's exit, as an executor's would.
        threading.Thread(target=refresh_index, daemon=True).start()
        return refresh
