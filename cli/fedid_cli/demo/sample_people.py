"""The demo's people: synthetic faces from the `openpeople` package, with fictitious details."""

from dataclasses import dataclass, replace
from functools import partial
from importlib import resources

from fedid import DocumentNumbers, ModeName, Person, Record

# Maps the face number to the agency, id, name, address and birth date.
_ENROLLED_PEOPLE = {
    1: ("dmv", "D-1001", "Imani Okafor", "418 Alder Street, Portland, OR 97204", "1988-06-14"),
    2: ("dmv", "D-1002", "Leila Haddad", "77 Quarry Road, Dayton, OH 45402", "1979-11-23"),
    3: (
        "dmv",
        "D-1003",
        "Katherine Lindqvist",
        "254 Savage River Road, Suite 120, Macon, GA 31201",
        "1984-03-19",
    ),
    4: ("bank", "B-2001", "Priya Raman", "9 Foundry Lane, Lowell, MA 01852", "1991-08-27"),
    5: ("passport", "P-3001", "Mateo Alvarez", "1520 Juniper Avenue, Tucson, AZ 85701", "1977-01-30"),
    6: ("bank", "B-2002", "Anika Desai", "63 Harbor View Drive, Tacoma, WA 98402", "1995-12-15"),
    7: ("passport", "P-3002", "Marcus Bellamy", "8708 Harris Road, Durham, NC 27701", "1986-09-21"),
    9: ("passport", "P-3003", "Simone Whitfield", "45 Tanner Court, Mobile, AL 36602", "1993-07-25"),
    10: ("bank", "B-2003", "Yasmin Farouk", "301 Lagoon Boulevard, Hilo, HI 96720", "1992-04-17"),
}
LICENSE_NUMBERS = {1: "S310-22-981", 2: "S655-04-127", 3: "S874-57-446"}
"""The numbers that are printed on the licences. The dmv's ids are internal keys."""
STOLEN_LICENSE_PERSON = 3
NONMATED_FACE = 8
"""Several of the generated faces are too similar for either face model to separate. This one is distinct."""
PORTRAIT_PHOTO, STANDING_PHOTO, SELFIE_PHOTO = "studio_portrait", "studio_posture", "amateur_selfie"


def read_photo(face_number: int, photo_kind: str) -> bytes:
    return (
        resources.files("openpeople") / f"data/curated/P{face_number:03}/assets/{photo_kind}.jpg"
    ).read_bytes()


def build_person(
    person_number: int, *, face_number: int | None = None, photo_kind: str = SELFIE_PHOTO, **overrides: str
) -> Person:
    """Return an enrolled person's details, by default with a photo other than the enrolled one."""
    fields = (
        dict(zip(("name", "address", "date_of_birth"), _ENROLLED_PEOPLE[person_number][2:], strict=True))
        | overrides
    )
    return Person(**fields, photo=read_photo(face_number or person_number, photo_kind))


# The selfies score too close to the threshold of the clip bundle.
build_probe = partial(build_person, photo_kind=STANDING_PHOTO)


def build_record(person_number: int) -> Record:
    return Record(
        id=_ENROLLED_PEOPLE[person_number][1], person=build_person(person_number, photo_kind=PORTRAIT_PHOTO)
    )


def get_agency(person_number: int) -> str:
    return _ENROLLED_PEOPLE[person_number][0]


def build_galleries() -> dict[str, list[Record]]:
    galleries: dict[str, list[Record]] = {}
    for person_number in _ENROLLED_PEOPLE:
        record = build_record(person_number)
        if person_number in LICENSE_NUMBERS:
            record.document_numbers.numbers.append(LICENSE_NUMBERS[person_number])
        galleries.setdefault(get_agency(person_number), []).append(record)
    return galleries


@dataclass(frozen=True)
class DemoScenario:
    title: str
    probe: Person
    is_match_expected: bool
    verify_person_number: int | None = None
    """The enrolled person to verify against. If None, the scenario is a Search of all agencies."""
    delete_person_number: int | None = None
    mode: ModeName = "score"
    with_findings: bool = False
    document_number: str = ""
    """Names the record of a Verify, in place of its id."""


def _build_respelled_probe() -> Person:
    return build_probe(3, name="Lindquist, Kathy", address="254 Savage River Rd Ste 120, Macon GA 31201")


def build_status_scenarios(*, can_verify_names: bool) -> tuple[DemoScenario, DemoScenario]:
    """Return one Verify by document number, before and after the licence is reported stolen."""
    limitation = "" if can_verify_names else ", by face alone: this bundle can't verify names"
    while_valid = DemoScenario(
        f"A customer verified at the dmv by their licence's number, typed without its hyphens{limitation}",
        _build_respelled_probe(),
        True,
        STOLEN_LICENSE_PERSON,
        mode="score" if can_verify_names else "face",
        document_number=LICENSE_NUMBERS[STOLEN_LICENSE_PERSON].replace("-", ""),
    )
    title = "The same check, after the dmv has recorded the licence as stolen"
    return while_valid, replace(
        while_valid, title=title, is_match_expected=False, with_findings=can_verify_names
    )


def build_scenarios() -> list[DemoScenario]:
    other_details = {"address": "2290 Prairie Street, Omaha, NE 68102", "date_of_birth": "1990-02-26"}
    return [
        DemoScenario(
            "The same person: another photo, name and address respelled", _build_respelled_probe(), True
        ),
        DemoScenario(
            "Someone who has moved", build_probe(5, address="86 Birch Hollow Way, Boise, ID 83702"), True
        ),
        DemoScenario("A namesake", build_probe(5, face_number=NONMATED_FACE, **other_details), False),
        DemoScenario("Stolen details with another face", build_probe(7, face_number=NONMATED_FACE), False),
        DemoScenario(
            "A stranger",
            build_probe(1, face_number=NONMATED_FACE, name="Kai Nakamura", **other_details),
            False,
        ),
        DemoScenario("A record that is about to be deleted", build_probe(7), True),
        DemoScenario("The same record, deleted", build_probe(7), False, delete_person_number=7),
    ]


def build_fraud_scenarios() -> list[DemoScenario]:
    """Return the scenarios that need a bundle with a separate score for each field."""
    alias = build_probe(7, name="Victor Hale", date_of_birth="1979-05-02")
    return [
        DemoScenario(
            "One's own face and licence, with a false family name",
            build_probe(3, name="Katherine Moss"),
            False,
            3,
            with_findings=True,
        ),
        DemoScenario("Is this applicant's face known under another identity?", alias, True, mode="alias"),
        DemoScenario(
            "Are these details known with another face?",
            build_probe(5, face_number=NONMATED_FACE),
            True,
            mode="impostor",
        ),
        DemoScenario("An honest applicant gives no lead", build_probe(3), False, mode="alias"),
    ]


def build_second_license_record() -> Record:
    """Return an alias record, which the dmv's duplicate scan is expected to find."""
    return Record(
        id="D-1004",
        person=build_probe(3, name="Dana Moss", date_of_birth="1986-10-02"),
    )


def build_shared_number_record() -> Record:
    """Return a record that claims another record's licence number, which opens a case."""
    return Record(
        id="D-1005",
        person=build_record(10).person,
        document_numbers=DocumentNumbers(numbers=[LICENSE_NUMBERS[1]]),
    )
