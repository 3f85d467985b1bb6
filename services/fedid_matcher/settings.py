from pathlib import Path

from pydantic import PositiveInt

from fedid_core.ckks.backends import Device
from fedid_core.settings import HostPort, PartySettings


class MatcherSettings(PartySettings):
    authority: HostPort
    queue_limit: PositiveInt = 32
    """The maximum number of checks that are queued or running. Further checks fail with OVERLOADED."""
    device: Device = "auto"
    """Where this process computes. "auto" uses an NVIDIA GPU if one is usable, and otherwise the CPU."""
    ray_address: HostPort | None = None
    """The address of a Ray cluster's head node. If None, the circuits run in this process."""
    ray_workers: PositiveInt = 2
    ray_worker_cpus: PositiveInt = 1
    ray_worker_gpu: bool = False
    """Whether each Ray worker reserves a GPU and computes on it."""
    ray_folder: Path = Path("/tmp/fedid")
    """Where each Ray node keeps its copy of its tiles and their index."""
