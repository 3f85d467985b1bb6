"""Measures one `fedid` command against a benchmark's federation."""

import json
import os
import re
import select
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed.federation import BenchmarkFederation


@dataclass(frozen=True)
class CommandMeasurement:
    output: Any
    seconds: float
    cpu_seconds: float
    """Of the command and all the parties."""
    peak_megabytes: float
    """Of the command."""


def measure_command(federation: BenchmarkFederation, *arguments: str) -> CommandMeasurement:
    command = [str(Path(sys.executable).with_name("fedid")), *arguments, "--json"]
    started, initial_cpu_seconds = time.perf_counter(), sum(map(federation.read_cpu_seconds, federation.pids))
    with subprocess.Popen(command, cwd=federation.directory, stdout=subprocess.PIPE) as process:
        assert process.stdout
        # The kernel's `ru_maxrss` would include this process's memory, which the child has until exec.
        peak_kilobytes = 0
        while not select.select([process.stdout], [], [], 0.1)[0]:
            peak_match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak_kilobytes = int(peak_match[1]) if peak_match else peak_kilobytes
        output = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - started
    if "error" in output:
        raise RuntimeError(f"`fedid {arguments[0]}` failed: {output['error']}")
    party_seconds = sum(map(federation.read_cpu_seconds, federation.pids)) - initial_cpu_seconds
    return CommandMeasurement(
        output, seconds, party_seconds + usage.ru_utime + usage.ru_stime, peak_kilobytes / 1024
    )
