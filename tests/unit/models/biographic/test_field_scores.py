import datetime
import hashlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_core.rules.conditions import Condition
from fedid_core.rules.schema import DIMENSIONS, PersonField
from fedid_models.biographic.fields import FieldEncoder, conditions
from fedid_models.encoding.features import call_or_return_error
from fedid_models.normalization.text_repair import repair_person

deterministic = settings(derandomize=True, deadline=None, database=None)
ENCODER = FieldEncoder()
ADDRESS, OTHER_ADDRESS, BIRTH_DATE = (
    "52 Heron Way, Salem, OR 97301",
    "9 Canal St, Mobile, AL 36602",
    "1979-11-23",
)
VERIFY, SEARCH = (
    Condition.from_comparisons(conditions.build_verify_terms()),
    Condition.from_comparisons(conditions.build_search_terms(0)),
)
MATCH, REVIEW = conditions.build_biographic_search(0), conditions.build_biographic_review(0)


def build_person(name="Corinne Tolliver", address=ADDRESS, birth_date=BIRTH_DATE, **fields):
    return PersonInput(name=name, address=address, date_of_birth=birth_date, **fields)


def compute_scores(record, probe):
    planes, vectors = ENCODER.encode_person(record).record, ENCODER.encode_person(probe).probe
    return {name: vectors[name] @ planes[score.plane] for name, score in ENCODER.SCORES.items()}


def is_satisfied(condition, record, probe):
    return condition.compute_margin(compute_scores(record, probe)) > 0


def get_finding(field, pair_scores):
    grades = (grade for grade in conditions.DETAILS_GRADES if grade.field == field)
    return next(
        (grade.finding for grade in grades if grade.condition.compute_margin(pair_scores) > 0), "differs"
    )


def parse_pairs(text):
    return [tuple(line.strip().split(" = ")) for line in text.strip().splitlines()]


SAME_PERSON_NAMES = parse_pairs("""
    Fco. Javier Ibarra Montes = Francisco Javier Ibarra
    Ma de los Angeles Ruiz = Maria de los Angeles Ruiz Soto
    IBARRA MONTES ROCIO = Rocío Ibarra Montes
    Md. Rafiqul Islam = Mohammad Rafiqul Islam
    Abd al-Rahman Haddad = Abdurrahman Hadad
    Khaled Gaddafi = Khalid Qadhafi
    محمد حسن = Mohamed Hassan
    Nur Aisyah binti Ahmad = Nur Aisyah Ahmad
    이지은 = Ji-eun Lee
    Choi Young-soo = Yeongsu Choe
    Rhee Sang-min = Sangmin Yi
    Wong Ka Ming = Ka-Ming Wong
    王秀英 = Hsiu-ying Wang
    田中太郎 = Taro Tanaka
    Lê Thị Thu Hà = Ha Le
    Nguyen Van An = An Nguyen
    Щербаков Дмитрий Олегович = Dmitry Shcherbakov
    Jürgen Müller = MUELLER<<JUERGEN
    Björn Ångström = AANGSTROEM<<BJOERN
    VAN DER MERWE PIETER = Pieter Vandermerwe
    Jeanpierre Lefevre = Jean-Pierre Lefèvre
    CorinneTolliver = Dr. Corinne A. Tolliver, MD
    Wm. Tolliver = Bill Tolliver
    Corinne Tolliver = C. Tolliver
    Corinne Tolliver = Corrine Toliver
    Corinne Jane Tolliver = Tolliver, Corinne
    Hugh Tolliver Jr. = Hugh Tolliver
    NFN Wagiman = Wagiman
    Christopher Null = Chris Null
    Li Na = Na Li
""")
SIBLING_NAMES = parse_pairs("""
    Mary Ann Tolliver = Mary Jane Tolliver
    Juan Carlos Ibarra Montes = Juan Pablo Ibarra Montes
    Ana Maria Ibarra Montes = Rosa Maria Ibarra Montes
    Abdul Rahman Haddad = Abdul Karim Haddad
    Muhammad Ali Khan = Muhammad Umar Khan
    Ahmed bin Khalid Al Mansoori = Saeed bin Khalid Al Mansoori
    Lee Ji Eun = Lee Ji Hye
    Le Thi Thu Ha = Le Thi Thu Huong
    Ivanova Olga Petrovna = Ivanova Irina Petrovna
    Jean-Pierre Lefevre = Jean-Luc Lefevre
    Hugh Tolliver Jr = Hugh Tolliver Sr
    Hugh Tolliver III = Hugh Tolliver IV
    Mr Hugh Tolliver = Mrs Hugh Tolliver
    Juan Ibarra = Juana Ibarra
    Ronald Tolliver = Donald Tolliver
    FNU Wagiman = FNU Sutrisno
    Baby Boy Tolliver = Baby Girl Tolliver
""")


@pytest.mark.parametrize("names", SAME_PERSON_NAMES)
def test_name_variants_match_symmetrically(names):
    first, second = map(build_person, names)
    for condition in (VERIFY, SEARCH, MATCH):
        assert is_satisfied(condition, first, second) and is_satisfied(condition, second, first)


def test_changed_family_name_matches_search_but_not_verify():
    first, second = build_person("Corinne Tolliver"), build_person("Corinne Baptiste")
    assert is_satisfied(SEARCH, first, second) and is_satisfied(MATCH, first, second)
    assert not is_satisfied(VERIFY, first, second) and not is_satisfied(
        conditions.build_biographic_verify(0), first, second
    )


@pytest.mark.parametrize("names", SIBLING_NAMES)
def test_relatives_with_same_details_yield_review(names):
    first, second = map(build_person, names)
    assert not is_satisfied(MATCH, first, second) and not is_satisfied(MATCH, second, first)
    assert is_satisfied(REVIEW, first, second)


@pytest.mark.parametrize(
    ("given_name", "family_name", "full_name"),
    [
        ("Md", "Rafiqul Islam", "Md Rafiqul Islam"),
        ("Junior", "Silva Paz", "Junior Silva Paz"),
        ("", "Sukarti", "Sukarti"),
    ],
)
def test_separate_name_fields_match_full_name(given_name, family_name, full_name):
    assert is_satisfied(
        MATCH, build_person("", given_name=given_name, family_name=family_name), build_person(full_name)
    )


def test_separate_name_fields_determine_roles():
    first, second = (build_person("", given_name=name, family_name="Jordan") for name in ("Harper", "Sawyer"))
    assert not is_satisfied(MATCH, first, second)


@pytest.mark.parametrize(
    "name",
    ["", "?", "12", "Unknown", "N/A", "[REDACTED]", "NULL", "null null", "FNU LNU", "Baby Boy", "Test Test"],
)
def test_placeholder_name_is_missing(name):
    assert PersonField.NAME in ENCODER.encode_person(build_person(name)).missing_fields
    assert not is_satisfied(VERIFY, build_person(name), build_person(name)) and not is_satisfied(
        MATCH, build_person(name), build_person(name)
    )
    assert get_finding("name", compute_scores(build_person(name), build_person())) == "missing"


@pytest.mark.parametrize("name", ["J. Null", "Null, Ann", "ANN NULL", "Na Yeon Kim", "Nan Goldin", "Anh Do"])
def test_names_resembling_placeholders_are_preserved(name):
    assert is_satisfied(MATCH, build_person(name), build_person(name, OTHER_ADDRESS))


def test_common_name_has_lower_evidence_score():
    common, rare = (
        compute_scores(build_person(name), build_person(name)) for name in ("James Smith", "Corinne Tolliver")
    )
    assert common["name_evidence"] < rare["name_evidence"]
    assert common["name"] == pytest.approx(rare["name"])


full_dates = st.dates(datetime.date(1901, 1, 1), datetime.date(2024, 12, 31))


@deterministic
@given(full_dates, full_dates, st.integers(-400, 400))
def test_verify_rejects_every_different_birth_date(date, other, shift):
    near = min(date + datetime.timedelta(shift), datetime.date(2024, 12, 31))
    for claimed in (other, near):
        distance = VERIFY.compute_distances(
            compute_scores(build_person(birth_date=str(date)), build_person(birth_date=str(claimed)))
        )[0]
        assert distance < 0.8 if claimed == date else distance > 1.22


@pytest.mark.parametrize(
    ("record", "probe", "verify_matches", "search_matches", "expected"),
    [
        ("1979-11-03", "3 Nov 1979", True, True, "agrees"),
        ("1979-01-01", "1979-01-01", True, True, "agrees"),
        ("1979-11-03", "1979-11", True, True, "close"),
        ("1979", "1979-11-03", True, True, "close"),
        ("9999-12-31", "1979-11-03", True, True, "missing"),
        ("1979-11-03", "1979-11-08", False, True, "close"),
        ("1979-11-03", "1978-11-03", False, True, "close"),
        ("1979-11-03", "1979-03-11", False, True, "close"),
        ("1979-01-01", "1979-11-23", False, True, "close"),
        ("1979-11-23", "1979-01-01", False, True, "close"),
        ("1979-11-03", "1978", False, False, "differs"),
        ("1979-11-03", "1979-12-04", False, False, "differs"),
        ("1919-11-03", "2019-11-03", False, False, "differs"),
        ("1979-11-03", "1970-01-01", False, False, "differs"),
    ],
)
def test_birth_date_pairs_yield_expected_decisions_and_findings(
    record, probe, verify_matches, search_matches, expected
):
    pair_scores = compute_scores(build_person(birth_date=record), build_person(birth_date=probe))
    assert (VERIFY.compute_margin(pair_scores) > 0, SEARCH.compute_margin(pair_scores) > 0) == (
        verify_matches,
        search_matches,
    )
    assert get_finding("birth_date", pair_scores) == expected


@pytest.mark.parametrize("birth_date", ["1970-01-01", "1901-01-01", "1979-01-01", "1979", ""])
def test_imprecise_birth_date_does_not_match_namesakes(birth_date):
    assert not is_satisfied(
        MATCH,
        build_person("James Smith", ADDRESS, birth_date),
        build_person("James Smith", OTHER_ADDRESS, birth_date),
    )


def test_invalid_birth_date_is_rejected():
    with pytest.raises(FedidError) as exc_info:
        ENCODER.encode_person(build_person(birth_date="1979-13-45"))
    assert exc_info.value.reason is Reason.FIELD_INVALID


@pytest.mark.parametrize(
    "addresses",
    parse_pairs("""
        52 Heron Way, Salem, OR 973011234 = 52 HERON WAY SALEM OREGON 97301
        Müllerstraße 5, 13353 Berlin = Mueller Str. 5, 13353 Berlin, Germany
        Flat 4, 7 Mill Road, York YO10 3AB = 7 Mill Rd Flat 4, YORK, YO103AB
        4-120 Rue Peel, Montréal QC H3C 0L8 = 4-120 Peel St, Montreal QC H3C0L8
        P.O. Box 77, Elko, NV 89801 = POB 77 Elko Nevada 89801
    """),
)
def test_address_variants_match(addresses):
    assert (
        get_finding("address", compute_scores(*(build_person(address=address) for address in addresses)))
        == "agrees"
    )
    assert is_satisfied(MATCH, *(build_person(address=address, birth_date="") for address in addresses))


@pytest.mark.parametrize(
    "addresses",
    [
        ("PO Box 77, Elko, NV 89801", "PO Box 1520, Elko, NV 89801"),
        ("Postfach 1020, 50825 Köln", "Postfach 3344, 50825 Köln"),
        *[(text, text) for text in ("Address Unknown", "General Delivery, Elko, NV 89801", "Elko, NV")],
        ("Hope Shelter, 8 Elm St, Elko, NV",) * 2,
    ],
)
def test_nonspecific_address_does_not_match_namesakes(addresses):
    assert not is_satisfied(MATCH, *(build_person(address=address, birth_date="") for address in addresses))


@pytest.mark.parametrize(
    ("record_address", "probe_address", "is_match"),
    [
        ("Ripon HG4 2QT", "Ripon HG4 2QT", True),
        ("Ripon HG4 2QT", "hg42qt", True),
        ("HG4 2QT", "7 Mill Road, Ripon HG4 2QT", True),
        ("Moncton NB E1C 4M3", "E1C4M3", True),
        ("Ripon HG4 2QT", "Ripon", False),
        ("Ripon HG4 2QT", "Truro TR1 3AF", False),
        ("HMP Northgate, Ripon HG4 2QT", "HMP Northgate, Ripon HG4 2QT", False),
        ("310 Main St, Elko, NV 89801", "310 Main St, Elko, NV 89801", True),
        ("310 Main St, Elko, NV 89801", "310 Main St, Salem, OR 97301", False),
    ],
)
def test_address_is_weighted_by_specificity(record_address, probe_address, is_match):
    assert (
        is_satisfied(
            MATCH, build_person(address=record_address), build_person(address=probe_address, birth_date="")
        )
        == is_match
    )


def test_common_street_in_other_town_does_not_offset_family_name_mismatch():
    record = build_person(address="48 Church St, Elko, NV 89801")
    assert not is_satisfied(MATCH, record, build_person("Corinne Baptiste", "48 Church St, Salem, OR 97301"))


def test_month_matching_only_january_first_adds_no_evidence():
    record = build_person(birth_date="1979-01-01")
    january, june = (
        compute_scores(record, build_person(birth_date=birth_date))
        for birth_date in ("1979-01-23", "1979-06-23")
    )
    assert january["weighted_details"] < june["weighted_details"] + 0.02


def test_findings_for_nonmated_empty_and_absent_records():
    stranger = compute_scores(build_person("Hugh Baptiste", OTHER_ADDRESS, "1961-04-09"), build_person())
    for field in ("name", "birth_date", "address"):
        assert (
            get_finding(field, stranger)
            == get_finding(field, dict.fromkeys(ENCODER.SCORES, 0.0))
            == "differs"
        )
        assert get_finding(field, compute_scores(PersonInput(), build_person())) == "missing"


@pytest.mark.parametrize("strictness", np.linspace(0, 1, 21))
def test_every_condition_fits_comparator_range(strictness):
    ranges = {name: score.range for name, score in ENCODER.SCORES.items()}
    terms = (
        conditions.build_verify_terms(strictness),
        conditions.build_verify_review_terms(strictness),
        conditions.build_search_terms(strictness),
        conditions.build_review_terms(strictness),
    )
    builders = (
        conditions.build_biographic_verify,
        conditions.build_biographic_search,
        conditions.build_exact_date_search,
        conditions.build_biographic_review,
    )
    rules = [*map(Condition.from_comparisons, terms), *(build(strictness) for build in builders)]
    for condition in (*rules, *(grade.condition for grade in conditions.DETAILS_GRADES)):
        condition.check_range(ranges)
    self_scores = compute_scores(build_person(), build_person())
    assert all(condition.compute_margin(self_scores) > 0.1 for condition in rules)


WORDS = sorted(
    {word for pair in SAME_PERSON_NAMES + SIBLING_NAMES for name in pair for word in name.split()}
    | {",", "-", "o", "y", "h"}
)
names = st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join) | st.text(max_size=12)
birth_dates = st.builds(lambda day, length: str(day)[:length], full_dates, st.sampled_from([0, 4, 7, 10, 10]))
people = st.builds(
    PersonInput,
    name=names,
    given_name=st.just("") | names,
    family_name=st.just("") | names,
    address=st.sampled_from([ADDRESS, OTHER_ADDRESS]) | st.text(max_size=20),
    date_of_birth=birth_dates | st.sampled_from(["1970-01-01", "2001-01-01"]),
).filter(lambda candidate: isinstance(call_or_return_error(repair_person, candidate), PersonInput))


@settings(deterministic, max_examples=200)
@given(people, people)
def test_scores_are_in_range_and_self_score_is_near_maximum(record, probe):
    self_scores, cross_scores = compute_scores(probe, probe), compute_scores(record, probe)
    for name, score in ENCODER.SCORES.items():
        assert all(
            score.range[0] - 1e-9 <= values[name] <= score.range[1] + 1e-9
            for values in (self_scores, cross_scores)
        )
    assert all(
        cross_scores[name] <= self_scores[name] + 1e-9
        for name in ("birth_date", "birth_date_near", "details_evidence")
    )
    assert all(cross_scores[name] <= self_scores[name] + 0.21 for name in ("name", "name_evidence"))


def test_record_templates_match_golden_digest():
    addresses = (
        ADDRESS,
        "Flat 4, 7 Mill Road, York YO10 3AB",
        "Müllerstraße 5, Berlin",
        "PO Box 77, Elko",
        "",
    )
    dates = (BIRTH_DATE, "1979-03-11", "1979-11", "1979", "1970-01-01", "1984-01-01", "")
    digest = hashlib.sha256()
    for index, name in enumerate(name for pair in SAME_PERSON_NAMES + SIBLING_NAMES for name in pair):
        encoded = ENCODER.encode_person(build_person(name, addresses[index % 5], dates[index % 7]))
        vectors = np.array(list(encoded.record.values()))
        assert (
            vectors.shape == (len(ENCODER.PLANES), DIMENSIONS)
            and encoded.probe.keys() == ENCODER.SCORES.keys()
        )
        # The irregular scale keeps round constants away from rounding boundaries.
        digest.update(np.rint(vectors * 997.3).astype("<i4").tobytes())
    assert (ENCODER.VERSION, digest.hexdigest()[:16]) == ("fields-2-82f3a9cac7b5", "47694de1dbf32c37")
