"""The translation of Ray's exceptions to error reasons."""

import pytest
from ray import exceptions

from fedid import FedidError, Reason
from fedid_core.monitoring.logs import as_fedid_error
from fedid_matcher.workers.ray_workers import translate_ray_errors


def build_task_error(cause):
    return exceptions.RayTaskError("compute_indicators", "", cause, proctitle="", pid=1, ip="127.0.0.1")


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (exceptions.OutOfMemoryError("killed"), Reason.OVERLOADED),
        (exceptions.ObjectStoreFullError(), Reason.OVERLOADED),
        (build_task_error(exceptions.OutOfMemoryError("killed")), Reason.OVERLOADED),
        (build_task_error(MemoryError()), Reason.OVERLOADED),
        (exceptions.OutOfDiskError(), Reason.DISK_FULL),
        (exceptions.WorkerCrashedError(), Reason.PARTY_UNAVAILABLE),
        (exceptions.GetTimeoutError(), Reason.PARTY_UNAVAILABLE),
        (build_task_error(FedidError(Reason.DISK_FULL, "Full.")), Reason.DISK_FULL),
    ],
)
def test_ray_errors_map_to_reasons(error, reason):
    with pytest.raises((FedidError, MemoryError)) as raised, translate_ray_errors():
        raise error
    assert as_fedid_error(raised.value).reason is reason
