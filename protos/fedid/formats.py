"""The format versions of signed statements, and the check that rejects a newer format."""

from fedid.errors import FedidError, Reason

RECEIPT_FORMAT = 4
RECHECK_RECEIPT_FORMAT = 1
CASE_REPLY_FORMAT = 1
ERASURE_FORMAT = 1


def check_format(version: int, max_version: int, source: str) -> None:
    """Raise FORMAT_TOO_NEW if `version` exceeds `max_version`. `source` names the data in the message."""
    if version > max_version:
        message = f"{source} has format {version}, and this fedid reads up to {max_version}. Upgrade fedid."
        raise FedidError(Reason.FORMAT_TOO_NEW, message)
