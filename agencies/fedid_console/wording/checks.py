"""Explains a check's result or error, with the next steps of docs/guides/onboarding.md."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from fedid import FedidError, Mode, Reason, Result

Tone: TypeAlias = Literal["success", "warning", "danger", "info", "neutral"]
"""The name of a colour class in static/console.css."""


@dataclass(frozen=True)
class CheckAdvice:
    tone: Tone
    title: str
    explanation: str
    customer_message: str = ""
    steps: tuple[str, ...] = ()
    needs_retake: bool = False


@dataclass(frozen=True)
class FindingDescription:
    field_label: str
    label: str
    tone: Tone
    explanation: str


_FIELD_LABELS = {
    "face": "Face",
    "name": "Name",
    "given_name": "Given name",
    "family_name": "Family name",
    "birth_date": "Date of birth",
    "address": "Address",
}
_FINDING_LABELS: dict[str, tuple[str, Tone, str]] = {
    "agrees": ("Agrees", "success", "It agrees with the record."),
    "close": ("Close", "warning", "Probably a typing error, here or in the record."),
    "differs": ("Differs", "danger", "It is not what the record has."),
    "missing": ("Not compared", "neutral", "You or the record lack it."),
}
_FINDING_EXPLANATIONS = {
    ("face", "agrees"): "The photo shows the person in the record.",
    ("face", "close"): "Probably a poor or an old photo.",
    ("face", "differs"): "The photo doesn't show the person in the record.",
    ("face", "missing"): "There was no photo to compare.",
    ("address", "close"): "They may have moved. It doesn't affect the outcome.",
    ("address", "differs"): "They may have moved. It doesn't affect the outcome.",
}
# For each status that is not valid: its label, its explanation and the next step.
_INVALID_STATUSES = {
    "expired": (
        "Expired",
        "The document has expired.",
        "Say: “Your document has expired. Please renew it, or show another.”",
    ),
    "revoked": (
        "Revoked",
        "The issuer has revoked, suspended or cancelled the document.",
        "Say: “We can't accept this document. Please show another, or contact its issuer.”",
    ),
    "lost_or_stolen": (
        "Lost or stolen",
        "The document was reported lost or stolen.",
        "Don't accept this document. Ask for the replacement or another document, and refer it.",
    ),
    "deceased": (
        "Deceased",
        "The holder is recorded as deceased.",
        "Refer it, and say only that you couldn't verify them. The register may be wrong: offer a dispute.",
    ),
    "fraud": (
        "Fraud",
        "The issuer has confirmed that the record is fraudulent.",
        "Refer it, and say only that you couldn't verify them. They may dispute it.",
    ),
}
_LEAD_EXPLANATIONS = {
    Mode.MODE_ALIAS: "This face is known under another name or date of birth.",
    Mode.MODE_IMPOSTOR: "These details are known with another face.",
}
_PARTIAL_MATCH_EXPLANATIONS = {
    Mode.MODE_FACE: "The face agrees with the record. The details were not compared.",
    Mode.MODE_BIOGRAPHIC: "The details agree with the record. The face was not compared.",
}
_RETAKE_REASONS = {
    Reason.PHOTO_BLURRED,
    Reason.PHOTO_TOO_DARK,
    Reason.PHOTO_OVEREXPOSED,
    Reason.PHOTO_BILEVEL,
    Reason.PHOTO_UNREADABLE,
    Reason.NOT_A_PHOTO,
    Reason.FACE_TOO_SMALL,
    Reason.NO_FACE,
    Reason.SEVERAL_FACES,
}
_INPUT_REASONS = {
    Reason.FIELD_MISSING,
    Reason.FIELD_INVALID,
    Reason.DATE_AMBIGUOUS,
    Reason.DETAILS_INSUFFICIENT,
    Reason.LIMIT_EXCEEDED,
    Reason.CONSENT_REQUIRED,
    Reason.PHOTO_REQUIRED,
}


def describe_findings(findings: Mapping[str, str]) -> list[FindingDescription]:
    descriptions = []
    for field, field_label in _FIELD_LABELS.items():
        # The finding for `name` only repeats the worse of its two parts.
        if (finding := findings.get(field)) and not (field == "name" and "given_name" in findings):
            label, tone, explanation = _FINDING_LABELS[finding]
            explanation = _FINDING_EXPLANATIONS.get((field, finding), explanation)
            descriptions.append(FindingDescription(field_label, label, tone, explanation))
    if status := findings.get("record_status"):
        descriptions.append(FindingDescription("Record status", *_describe_status(status)))
    return descriptions


def _describe_status(status: str) -> tuple[str, Tone, str]:
    if status == "valid":
        return "Valid", "success", "The record is valid today."
    if status == "withheld":
        return "Withheld", "neutral", "It is given only if the person matches the record."
    label, explanation, _ = _INVALID_STATUSES[status]
    return label, "danger", explanation


def advise_on_verify(result: Result) -> CheckAdvice:
    findings = result.findings
    has_moved = findings.get("address") in ("close", "differs")
    address_steps = ("Ask for proof of address, if you need one.",) * has_moved
    if result.match:
        if explanation := _PARTIAL_MATCH_EXPLANATIONS.get(result.mode):
            step = "This doesn't vouch for the whole identity. Check the rest in person."
            return CheckAdvice("info", "Partly verified", explanation, steps=(step, *address_steps))
        explanation = "The face and the details agree with a record that is valid today."
        return CheckAdvice("success", "Verified", explanation, "You are verified.", address_steps)
    if invalid_status := _INVALID_STATUSES.get(findings.get("record_status", "")):
        explanation, steps = f"The person matches the record. {invalid_status[1]}", [invalid_status[2]]
    else:
        review_cause = (
            "It is not a clear match" if findings else "It is a near miss, or the record isn't valid"
        )
        explanation = (
            f"{review_cause}, so a person must decide."
            if result.review
            else "It is no proof of fraud: a few genuine people in a hundred get this result."
        )
        steps = [*_list_finding_steps(findings), *address_steps]
    needs_retake = findings.get("face") == "close" and not invalid_status
    if result.review:
        message = "A colleague will look at your documents."
        return CheckAdvice("warning", "Needs review", explanation, message, tuple(steps), needs_retake)
    steps.append("Offer another way to prove who they are.")
    message = "We couldn't verify you this way."
    return CheckAdvice("danger", "Not verified", explanation, message, tuple(steps), needs_retake)


def _list_finding_steps(findings: Mapping[str, str]) -> list[str]:
    face = findings.get("face")
    names = {findings.get("given_name"), findings.get("family_name")} - {None} or {findings.get("name")}
    details = {*names, findings.get("birth_date")} - {None, "missing"}
    if face in ("differs", "missing") and details == {"differs"}:
        return ["The number may be mistyped, or unknown there. Say: “Please check your document number.”"]
    if face == "differs":
        return ["These may be someone else's details. Refer it, and say only that you couldn't verify them."]
    steps = []
    if face == "close":
        steps.append("Say: “Please take another photo, facing the light.”")
    if face == "missing":
        steps.append("Check a document in person, because there was no photo to compare.")
    if "close" in details:
        steps.append("Type the details exactly as the document has them.")
    if "differs" in details:
        steps.append("Ask for the document that shows a change of name or details, or refer it.")
    return steps


def advise_on_search(result: Result) -> CheckAdvice:
    """Explain the result of a Search or an Identify."""
    manual_review_step = "Refuse nobody on this alone. An investigator must look at the records first."
    if lead := _LEAD_EXPLANATIONS.get(result.mode):
        if result.match:
            return CheckAdvice("warning", "Lead", f"{lead} It is not a verdict.", steps=(manual_review_step,))
        return CheckAdvice("success", "No lead", "No record conflicts with this person in that way.")
    if result.match:
        explanation = "A record matches this person. That doesn't show that any document is valid."
        steps = ("To rely on a document, verify it.", manual_review_step)
        return CheckAdvice("info", "Known", explanation, steps=steps)
    if result.review:
        explanation = "A record nearly matches, or has no photo. A person must decide."
        return CheckAdvice("warning", "Needs review", explanation, "A colleague will look at your documents.")
    step = "A few people who have a record get this result too. If they have a document, verify it."
    return CheckAdvice("neutral", "Not found", "No record matches this person.", steps=(step,))


def advise_on_error(error: FedidError) -> CheckAdvice:
    reason, message = error.reason, error.message
    if reason in _RETAKE_REASONS:
        return CheckAdvice(
            "warning", "The photo can't be used", message, "Please take the photo again.", needs_retake=True
        )
    if reason is Reason.PHOTO_REQUIRED:
        return CheckAdvice("warning", "A photo is needed", "Take a photo with the camera, or upload one.")
    if reason in _INPUT_REASONS:
        return CheckAdvice("warning", "Complete or correct the details", message)
    if reason is Reason.DOCUMENT_EXPIRED:
        return CheckAdvice("warning", "The document has expired", message, "Please show a current document.")
    if reason is Reason.DOCUMENT_CONFLICT:
        step = "Correct any typing error. If the document is someone else's, refer it."
        return CheckAdvice("warning", "The details contradict the document", message, steps=(step,))
    if reason is Reason.POLICY_DENIED:
        step = "Check the agency, the purpose and the choices under More options, or tell your operator."
        return CheckAdvice("danger", "The policy doesn't allow this check", message, steps=(step,))
    is_temporary = error.retryable or reason is Reason.QUOTA_EXCEEDED
    step = "Run the check again later. It is charged only once." if is_temporary else "Tell your operator."
    return CheckAdvice("danger", "The check couldn't run", message, "We can't check just now.", (step,))
