"""Rules about cases that the node enforces, and that user interfaces need too."""

from fedid.v1 import agency_pb2 as pb

REPLYABLE_KINDS = (pb.CASE_KIND_LEAD, pb.CASE_KIND_DISPUTE)
"""The kinds of case that came from another agency, which may get a reply."""


def requires_fraudulent_choice(case: pb.Case) -> bool:
    """Return True if confirming `case` needs `fraudulent_ids` or `no_fraudulent_record`."""
    return case.kind in (pb.CASE_KIND_ALIAS, pb.CASE_KIND_IMPOSTOR) or bool(case.fraudulent_ids)
