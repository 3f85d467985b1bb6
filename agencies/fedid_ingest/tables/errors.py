"""The error for a file that cannot be used at all, as opposed to one with invalid rows."""

from fedid.errors import FedidError, Reason


def build_unreadable_error(message: str, field: str = "") -> FedidError:
    return FedidError(Reason.FILE_UNREADABLE, message, field)
