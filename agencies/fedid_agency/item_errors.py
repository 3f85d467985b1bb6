"""The error of one item in a streaming RPC."""

from fedid.errors import FedidError
from fedid.v1.agency_pb2 import ItemError


def to_item_error(error: FedidError) -> ItemError:
    return ItemError(
        reason=error.reason.name, message=error.message, field=error.field, retryable=error.retryable
    )
