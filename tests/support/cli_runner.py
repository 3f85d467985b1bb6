"""Runs the `fedid` command in this process."""

import csv
import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest.mock import patch

from typer.main import get_command

from fedid_cli.main import main

# Building Typer's command tree takes most of the time of a call, so it is cached.
_get_cached_command = cache(get_command)


@dataclass
class CliResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self) -> dict:
        return json.loads(self.stdout)


def run_fedid(*arguments: object) -> CliResult:
    stdout, stderr, exit_code = io.StringIO(), io.StringIO(), 0
    with (
        patch.object(sys, "argv", ["fedid", *map(str, arguments)]),
        patch("typer.main.get_command", _get_cached_command),
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as system_exit:
            exit_code = system_exit.code
    return CliResult(exit_code, stdout.getvalue(), stderr.getvalue())


def read_csv_rows(path: Path | str) -> list[dict[str, str]]:
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
