"""The functions that templates call, in the console and in `fedid cases report`."""

from datetime import datetime, timezone

from jinja2 import Environment

from fedid.enums import format_enum
from fedid.v1.common_pb2 import CaseReply, Mode, Operation
from fedid_console.navigation import list_sections
from fedid_console.wording import cases, option_names


def format_time(unix_seconds: float) -> str:
    return f"{datetime.fromtimestamp(unix_seconds, timezone.utc):%-d %b %Y, %H:%M} UTC"


def format_count(count: int, noun: str = "") -> str:
    """Return text such as "1,200 rows". `noun` is a singular with a regular plural."""
    return f"{count:,} {noun}{'s' * (count != 1)}" if noun else f"{count:,}"


def register_template_helpers(environment: Environment) -> None:
    environment.globals.update(
        list_sections=list_sections, describe_kind=cases.describe_kind, describe_state=cases.describe_state
    )
    environment.filters.update(
        format_time=format_time,
        replace_option_names=option_names.replace_option_names,
        format_count=format_count,
        format_mode=lambda mode: cases.MODE_LABELS[format_enum(Mode, mode)],
        format_operation=lambda operation: format_enum(Operation, operation),
        format_reply=lambda reply: cases.REPLY_LABELS[format_enum(CaseReply, reply)],
    )
