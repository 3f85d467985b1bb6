"""The titles, explanations and states of cases."""

from dataclasses import dataclass

from fedid import Case, CaseDecision, CaseKind
from fedid.enums import format_enum
from fedid_console.wording.checks import Tone


@dataclass(frozen=True)
class CaseKindDescription:
    label: str
    title: str
    confirmed_meaning: str = ""
    cleared_meaning: str = ""


_CHECK_MEANINGS = ("The applicant is not who they claim to be.", "The applicant is who they claim to be.")
_PHOTO_MEANINGS = (
    "The new photo shows someone else.",
    "Both photos show the same person, or it was an error.",
)
_LEAD_MEANINGS = ("The lead shows fraud.", "The lead shows nothing wrong.")
_DISPUTE_MEANINGS = ("The dispute shows fraud.", "There is no fraud. The record may still need a correction.")
KIND_DESCRIPTIONS = {
    "review": CaseKindDescription("Review", "A check needs a manual review", *_CHECK_MEANINGS),
    "duplicate": CaseKindDescription(
        "Duplicate", "One person under two ids", "They are one person.", "They are two different people."
    ),
    "alias": CaseKindDescription(
        "Alias",
        "One face under two identities",
        "One person uses two identities.",
        "They only look alike, or the change of details is lawful.",
    ),
    "impostor": CaseKindDescription(
        "Impostor",
        "One identity on two faces",
        "Someone uses another person's details.",
        "They are namesakes, or the same person.",
    ),
    "shared_document_number": CaseKindDescription(
        "Shared number",
        "Two records claim one document number",
        "One record uses another's number falsely.",
        "It was a clerical error.",
    ),
    "face_changed": CaseKindDescription("Face changed", "An id was given another face", *_PHOTO_MEANINGS),
    "photo_replaced": CaseKindDescription(
        "Photo replaced", "An id was given a photo after its earlier one was removed", *_PHOTO_MEANINGS
    ),
    "lead": CaseKindDescription("Lead received", "Another agency found this record", *_LEAD_MEANINGS),
    "lead_sent": CaseKindDescription("Lead sent", "A check found another agency's record", *_LEAD_MEANINGS),
    "dispute": CaseKindDescription(
        "Dispute received", "Another agency's customer disputes a check", *_DISPUTE_MEANINGS
    ),
    "dispute_sent": CaseKindDescription("Dispute sent", "A customer disputes a check", *_DISPUTE_MEANINGS),
}
_ERASED_DESCRIPTION = CaseKindDescription("Erased", "Its record was deleted")
MODE_LABELS = {
    "score": "Face and details",
    "feature": "Face and details (feature mode)",
    "face": "Face only",
    "biographic": "Details only",
    "alias": "This face under another identity",
    "impostor": "These details with another face",
}
REPLY_LABELS = {
    "no_fraud_found": "No fraud was found",
    "fraud_confirmed": "Fraud was confirmed",
    "record_corrected": "The record was corrected",
    "record_is_correct": "The record is correct",
    "undetermined": "It couldn't be determined",
}


def describe_kind(case: Case) -> CaseKindDescription:
    return KIND_DESCRIPTIONS[format_enum(CaseKind, case.kind)] if case.kind else _ERASED_DESCRIPTION


def describe_state(case: Case) -> tuple[str, Tone]:
    if not case.closed:
        if case.confirmation_requested_by:
            return "Needs a second person", "warning"
        return "Reply received" if case.replies else "Open", "info"
    if case.decision == CaseDecision.CASE_DECISION_CONFIRMED:
        return "Confirmed", "danger"
    if case.decision == CaseDecision.CASE_DECISION_CLEARED:
        return "Cleared", "success"
    return "Closed", "neutral"
