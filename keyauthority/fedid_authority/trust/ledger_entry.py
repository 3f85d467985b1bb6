"""The ledger's record of a check."""

from dataclasses import dataclass
from typing import NamedTuple

from fedid.errors import FedidError, Reason
from fedid.v1.common_pb2 import Signed
from fedid_core import wire

BATCH_INCONCLUSIVE = "SPOILED"
"""The stored refusal of a check whose batch was inconclusive, possibly because of another check in it."""


class QuotaUsage(NamedTuple):
    """The number of a caller's other checks in the last 24 hours, in total and for the same record."""

    check_count: int = 0
    record_verify_count: int = 0


@dataclass(frozen=True)
class LedgerEntry:
    id: str
    request_digest: bytes
    """A digest of the fields that a retry must repeat."""
    receipt: bytes | None = None
    refusal: str | None = None
    """The reason why a check that was decrypted got no receipt."""
    record_handle: bytes | None = None
    """Set by the decision of a Verify: the handle of the id of the record that it is charged to."""

    def has_final_outcome(self, is_batched: bool) -> bool:
        """A check with the refusal BATCH_INCONCLUSIVE may be decrypted once more, outside a batch."""
        return bool(self.receipt or self.refusal) and (is_batched or self.refusal != BATCH_INCONCLUSIVE)

    def get_receipt_or_raise(self) -> Signed:
        """Return a decided check's receipt, or raise the error that it ended with."""
        if self.receipt:
            return Signed.FromString(self.receipt)
        if self.refusal == Reason.SEARCH_INCOMPLETE.name:  # Only ledgers from 0.1 hold this.
            raise wire.build_search_incomplete_error()
        raise FedidError(
            Reason.INCONCLUSIVE,
            "The result is inconclusive: either dozens of records match, or a gallery holds a bad tile, "
            "which the authority is now tracing. Search fewer agencies, or use Identify.",
        )
