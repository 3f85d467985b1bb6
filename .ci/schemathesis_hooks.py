"""Makes fuzzed requests pass validation, so that their random text reaches the encoders."""

import schemathesis

_CHECK_METHODS = ("Verify", "Search", "Identify")


@schemathesis.hook
def before_call(context, case, kwargs):
    method = case.path.rpartition("/")[2]
    if not (case.meta and case.meta.phase.name == "fuzzing" and case.meta.generation.mode.is_positive):
        return
    if method == "Enroll":
        record = case.body.get("record") or {}
        case.body["record"] = {
            "id": record.get("id") or "1",
            "person": _build_valid_person(record.get("person")),
        }
    elif method in _CHECK_METHODS:
        options = (case.body.get("options") or {}) | {"purpose": "kyc", "mode": "MODE_BIOGRAPHIC"}
        target = (
            {"agency": "dmv", "id": case.body.get("id") or "1"} if method == "Verify" else {"agencies": []}
        )
        case.body |= {"person": _build_valid_person(case.body.get("person")), "options": options, **target}


def _build_valid_person(person):
    """Keep only the name and address random, because a random birth date, document or photo never parses."""
    person = person or {}
    name = f"Ana Ruiz {person.get('name') or ''}"
    return {"name": name, "address": person.get("address"), "dateOfBirth": "1980-03-04"}
