import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedid.errors import FedidError, Reason
from fedid_models.biographic.ngram.names import estimate_name_orders, normalize_name
from fedid_models.normalization.addresses import normalize_address

deterministic = settings(derandomize=True, deadline=None, database=None)
# The "qu" prefix prevents collisions with titles, particles and postal words.
words = st.text("abcdefghijklmnopqrstuvwxyzéñøçžβж", min_size=2, max_size=8).map("qu{}".format)
any_text = st.text() | st.text(st.characters(exclude_categories=())) | st.text("ajrdm3 ,.-'\"()")


def generate_format_variants(text: str) -> list[str]:
    spaced = " " + text.replace(" ", " \t\N{NO-BREAK SPACE}") + "\n"
    return [text.upper(), text.title(), unicodedata.normalize("NFD", text), spaced]


@deterministic
@given(any_text)
def test_arbitrary_name_yields_ascii_words_or_field_missing(text: str) -> None:
    try:
        name = normalize_name(text)
    except FedidError as error:
        assert (error.reason, error.field) == (Reason.FIELD_MISSING, "name")
    else:
        assert re.fullmatch("[a-z]+(?:[ -][a-z]+)*", " ".join(name))
        assert 0.95 < sum(estimate_name_orders(name).values()) < 1 + 1e-9


@deterministic
@given(st.lists(words, min_size=1, max_size=4))
def test_name_is_invariant_to_case_spacing_and_unicode_form(parts: list[str]) -> None:
    name = normalize_name(" ".join(parts))
    assert len(name) == len(parts)
    assert {
        normalize_name(text) for text in [*generate_format_variants(" ".join(parts)), " ".join(name)]
    } == {name}


@deterministic
@given(
    words,
    words,
    st.sampled_from(["", "Dr.", "Mrs", "Rev. Prof.", "Hon."]),
    st.sampled_from(["", "B.", "NMN", '"Bo"', "(Bo)"]),
    st.sampled_from(["", "Jr.", "III", "3rd", "IV", "Ph.D.", "M.D.", "Sr., Esq."]),
)
def test_name_is_invariant_to_titles_suffixes_and_commas(
    first: str, last: str, title: str, middle: str, suffix: str
) -> None:
    spellings = [
        f"{title} {first} {middle} {last} {suffix}",
        f"{title} {first} {middle} {last}, {suffix}",
        f"{last}, {title} {first} {middle} {suffix}",
        f"{last} {suffix}, {title} {first} {middle}",
    ]
    assert set(map(normalize_name, spellings)) == {normalize_name(f"{first} {last}")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("José O\N{RIGHT SINGLE QUOTATION MARK}Neil", "jose oneil"),
        ("de la Cruz, María", "maria delacruz"),
        ("Dick Van Dyke", "dick vandyke"),
        ("Al Smith", "al smith"),
        ("Nguyễn Thị Lan", "nguyen lan"),
        ("Van Nguyen", "van nguyen"),
        ("Abdul Aziz Khan", "abdulaziz khan"),
        ("Иван Петров", "ivan petrov"),
        ("王小明", "xiaoming wang"),
        ("Smith, J. R.", "j smith"),
        ("de la Cruz, M.", "m delacruz"),
        ("John Smith V", "john smith"),
        ("Smith Jr.", "smith"),
        ("FNU Suharto", "suharto"),
        ("Hon Wong", "hon wong"),
        ("Dame, Ann", "ann dame"),
        ("Nan Null", "nan null"),
        ("Miss", "miss"),
    ],
)
def test_name_normalizes_to_expected_words(text: str, expected: str) -> None:
    assert " ".join(normalize_name(text)) == expected


@pytest.mark.parametrize("text", ["", " \t", "12345", "-, .", "\N{GRINNING FACE}"])
def test_name_without_letters_raises_field_missing(text: str) -> None:
    with pytest.raises(FedidError) as exc_info:
        normalize_name(text)
    assert (exc_info.value.reason, exc_info.value.field) == (Reason.FIELD_MISSING, "name")


@deterministic
@given(any_text)
def test_arbitrary_address_yields_ascii_words_and_numbers(text: str) -> None:
    assert all(re.fullmatch("[a-z]+|[0-9]+", word) for word in normalize_address(text))


@deterministic
@given(
    st.integers(1, 99_999),
    st.sampled_from([("North", "N."), ("Southwest", "S.W."), ("", "")]),
    words,
    st.sampled_from([("Street", "St"), ("Avenue", "Ave."), ("Parkway", "Pkwy"), ("Gardens", "Gdns")]),
    st.sampled_from([("Apartment 4B", "#4-b"), ("Suite 200", "Ste. 200"), ("Third Floor", "3rd Fl")]),
    st.sampled_from([("Ohio", "OH"), ("New York", "N.Y."), ("West Virginia", "WV"), ("Florida", "FL")]),
    st.integers(501, 99_999),
)
def test_address_is_invariant_to_abbreviation(
    number: int,
    direction: tuple[str, str],
    street: str,
    street_type: tuple[str, str],
    unit: tuple[str, str],
    state: tuple[str, str],
    zip_code: int,
) -> None:
    long = f"{number} {direction[0]} {street} {street_type[0]}, {unit[0]}, "
    long += f"Salem, {state[0]} {zip_code:05}-1234, USA"
    short = f"{number} {direction[1]} {street} {street_type[1]} {unit[1]}\nSalem {state[1]} {zip_code}"
    address = normalize_address(long)
    assert (address[0], address[-1]) == (str(number), str(zip_code))
    assert {
        normalize_address(text) for text in [short, *generate_format_variants(long), " ".join(address)]
    } == {address}


@deterministic
@given(st.lists(st.integers(1, 9999), min_size=2, max_size=2, unique=True), words)
def test_house_and_unit_numbers_remain_distinct(numbers: list[int], street: str) -> None:
    for template in ("{0} {1} Road", "7 {1} Road Apt {0}"):
        assert len({normalize_address(template.format(number, street)) for number in numbers}) == 2


@pytest.mark.parametrize("text", ["", " , ", "N/A", "Unknown", "NULL", "no fixed abode", "00000", "U.S.A."])
def test_placeholder_address_is_empty(text: str) -> None:
    assert normalize_address(text) == ()
