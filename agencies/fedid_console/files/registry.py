"""The jobs of one console process, which it deletes once they have been idle for an hour."""

import asyncio
import time

from fedid import FedidError, Reason
from fedid_console.files.job import FileJob

RETENTION_SECONDS = 3600
MAX_JOBS_PER_USER = 10
_SWEEP_INTERVAL_SECONDS = 10


class FileJobRegistry:
    """Use it from one event loop."""

    def __init__(self) -> None:
        self._jobs: list[FileJob] = []

    def list_jobs(self, owner: str) -> list[FileJob]:
        """Return the jobs of `owner`, newest first."""
        return [job for job in reversed(self._jobs) if job.owner == owner]

    def require_capacity(self, owner: str) -> None:
        if len(self.list_jobs(owner)) >= MAX_JOBS_PER_USER:
            message = f"You have {MAX_JOBS_PER_USER} uploads, which is the limit. Delete one first."
            raise FedidError(Reason.LIMIT_EXCEEDED, message)

    def add_job(self, job: FileJob) -> None:
        self._jobs.append(job)

    async def delete_job(self, job: FileJob) -> None:
        self._jobs.remove(job)
        job.request_stop()
        await asyncio.to_thread(job.directory.delete_all)

    async def delete_expired_jobs(self) -> None:
        while job := next(filter(_is_expired, self._jobs), None):
            await self.delete_job(job)

    async def run_sweeper(self) -> None:
        while True:
            await asyncio.sleep(_SWEEP_INTERVAL_SECONDS)
            await self.delete_expired_jobs()

    async def delete_all_jobs(self) -> None:
        while self._jobs:
            await self.delete_job(self._jobs[-1])


def _is_expired(job: FileJob) -> bool:
    return not job.is_running and time.time() > job.updated_at + RETENTION_SECONDS
