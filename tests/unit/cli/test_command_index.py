"""`fedid` lists every command, and imports only the one that runs."""

import subprocess
import sys
from pkgutil import iter_modules

from typer.main import get_command

from fedid_cli import commands
from fedid_cli.command_index import MODULE_BY_COMMAND, load_app
from tests.support.cli_runner import run_fedid


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "fedid_cli", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=False).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_index_agrees_with_the_command_modules():
    defined = {
        name: module
        for command_name, module in MODULE_BY_COMMAND.items()
        for name in get_command(load_app([command_name])).commands
    }
    assert defined == MODULE_BY_COMMAND
    assert {module.name for module in iter_modules(commands.__path__)} == {*defined.values(), "migrate"}


def test_unknown_command_gets_a_suggestion():
    result = run_fedid("serch")
    assert result.exit_code == 2 and "'search'" in result.stderr


def test_command_after_a_double_dash_is_not_skipped():
    assert run_fedid("--", "search").exit_code == 2


def test_help_and_search_import_no_heavy_library():
    help_modules = list_imported_modules("--help")
    assert "typer" in help_modules and not help_modules & {"fedid", "grpc"}
    search_modules = list_imported_modules("search", "--as", "missing", "--purpose", "kyc")
    assert "grpc" in search_modules and not search_modules & {"numpy", "rich", "cryptography", "PIL"}
