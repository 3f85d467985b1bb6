"""Text that two records share but that is not part of either name must not decide a match."""

import html
import html.entities
import random
import re
from dataclasses import replace

import pytest
from faker import Faker

from fedid.errors import FedidError, Reason
from fedid_core.rules.schema import Mode
from fedid_models.normalization.names.parser import parse_name
from tests.unit.models.biographic.plaintext_verify import BUNDLES, build_person, encode_details, verify_pair

SEED, PAIR_COUNT = 22, 150


def build_double_encoder(encoding):
    return lambda text: "".join(
        bytes([byte]).decode(encoding, "ignore") or chr(byte) for byte in text.encode()
    )


def escape_html_entities(text):
    names = html.entities.codepoint2name
    return re.sub(
        r"[^\0-~]", lambda match: f"&{names.get(ord(match[0]), f'#{ord(match[0])}')};", html.escape(text)
    )


def build_formatters(templates):
    return [template.format for template in templates.split("|")]


LATIN_LOCALES = ("en_US", "en_GB", "es_MX", "de_DE", "fr_FR", "pt_BR", "it_IT", "en_IN")
ACCENTED_LOCALES = ("es_ES", "fr_FR", "de_DE", "pt_PT", "tr_TR", "pl_PL", "cs_CZ", "sv_SE", "hu_HU")
# Each kind of noise has its locales, and functions that add it. Some words are in none of the parser's lists.
NOISE = {
    "titles": (
        LATIN_LOCALES,
        build_formatters(
            "Dr. {}|Prof. Dr. med. {}|Mag. {}|SSgt {}|Dott.ssa {}|Master {}|Engr. {}|"
            "Dipl.-Ing. {}|Lt. Col. {}"
            "|The Rt Hon {}|Cllr {}|Sister {}|Atty. {}|Chief {}|Det. Insp. {}|Mx {}|Oberst. {}|Surg. {}|Dr.{}"
            "|{}, Dr.|Very Rev. {}|Maj Gen {}"
        ),
    ),
    "credentials": (
        LATIN_LOCALES,
        build_formatters(
            "{}, LCSW|{}, DMD|{}, MSc|{}, RN, BSN|{}, PharmD|{}, Ed.D.|{}, MA|{}, D.O.|{}, PA-C|"
            "{} CPA|{} MBBS"
            "|{}, CWOCN|{}, M.Arch.|{}, CGFM|{} LMFT|{}, P.E.|{}, USN (Ret.)|{}, BSc (Hons)|{}, Optician"
        ),
    ),
    "account wording": (
        LATIN_LOCALES,
        build_formatters(
            "{}, Trustee|{}, Deceased|Estate of {}|The Estate of the late {}|{} TTEE|{} (Deceased)|"
            "{} - Dec'd"
            "|{}, Executor|{} Revocable Living Trust|{}, a minor|{} et al.|{} JTWROS|FBO {}|{}, Estate of"
            "|{} c/o Hugh Baptiste|{} POD Hugh Baptiste|{}, Custodian for Hugh Baptiste|{} Roth IRA"
            "|{}, Lessee"
        ),
    ),
    "double encoding": (
        (*ACCENTED_LOCALES, "ru_RU", "el_GR", "uk_UA"),
        [
            *map(build_double_encoder, ("cp1252", "latin-1", "cp1252", "mac-roman")),
            lambda text: build_double_encoder("cp1252")(build_double_encoder("cp1252")(text)),
        ],
    ),
    "HTML entities": (
        (*ACCENTED_LOCALES, "ru_RU"),
        [escape_html_entities, lambda text: html.escape(escape_html_entities(text))],
    ),
    "lost accents": (
        ACCENTED_LOCALES,
        [
            lambda text: text.encode("ascii", "replace").decode(),
            lambda text: re.sub(r"[^\0-~]", "\ufffd", text),
            lambda text: text.encode().decode("ascii", "replace"),
        ],
    ),
}


def generate_cases(kind, pair_count, seed=SEED):
    """Yield two names with no word in common, and a function that adds the same noise to both."""
    locales, functions = NOISE[kind]
    generator, fakers = random.Random(seed), [Faker(locale) for locale in locales]
    for faker in fakers:
        faker.seed_instance(seed)
    while pair_count:
        faker, add_noise = generator.choice(fakers), generator.choice(functions)
        name, other_name = (f"{faker.first_name()} {faker.last_name()}" for _ in range(2))
        is_changed = add_noise(name) != name and add_noise(other_name) != other_name
        if is_changed and not set(name.split()) & set(other_name.split()):
            pair_count -= 1
            yield name, other_name, add_noise


@pytest.mark.parametrize(
    "kinds",
    [["titles"], ["credentials"], ["account wording"], ["double encoding", "HTML entities", "lost accents"]],
    ids=", ".join,
)
def test_shared_noise_keeps_false_match_and_miss_rates_low(kinds):
    cases = [case for kind in kinds for case in generate_cases(kind, PAIR_COUNT // len(kinds))]
    false_count = true_count = 0
    for index, (name, other_name, add_noise) in enumerate(cases):
        noisy, clean = build_person(add_noise(name)), build_person(name)
        false_count += verify_pair(noisy, build_person(add_noise(other_name)))
        true_count += verify_pair(noisy, clean) if index % 2 else verify_pair(clean, noisy)
    assert false_count <= 0.015 * PAIR_COUNT
    assert true_count >= 0.95 * PAIR_COUNT


def parse_pairs(text):
    return [tuple(line.strip().split(" = ")) for line in text.strip().splitlines()]


@pytest.mark.parametrize(
    "names",
    parse_pairs("""
        CORINNE TOLLIVER, LCSW = Corinne Tolliver
        corinne tolliver, msn, aprn = Corinne Tolliver
        Tolliver, Corinne, DDS = Corinne Tolliver
        Tolliver, Dr. Corinne MPH = Corinne Tolliver
        Tolliver, Estate of Corinne = Corinne Tolliver
        Ibarra Montes, Estate of Rocio = Rocio Ibarra Montes
        Mr and Mrs Hugh Tolliver = Hugh Tolliver
        Hugh Tolliver, Jr., CPA = Hugh Tolliver Jr
        <b>Corinne Tolliver</b>&nbsp; = Corinne Tolliver
        Wagiman, LCSW = Wagiman
        Dr. 王秀英 = Xiuying Wang
        王秀英女士 = Xiuying Wang
        นายสมชาย ใจดี = สมชาย ใจดี
        น.ส.สุดา ใจดี = นางสุดา ใจดี
        Corinne Tolliver geb. Baptiste = Corinne Tolliver Baptiste
        Corinne Tolliver (née Baptiste) = Corinne Tolliver
        Hugh Tolliver aka Red Tolliver = Hugh Tolliver
        TOLLIVER^HUGH^ALAN^JR^DR^MD^L = Hugh Alan Tolliver
        TOLLIVER/CORINNEJANEMS = Corinne Jane Tolliver
        TOLLIVER/HUGH MR = Hugh Tolliver
        C0RINNE T0LL1VER = Corinne Tolliver
        सुनील पटेल = Sunil Patel
        S. Vignesh = Vignesh S
        Orlov Pavel Sergeyevich = Pavel Sergeevich Orlov
        Orlov Pavel Sergeyevich = Pavel Orlov
        Salem bin Rashid Al Ketbi = Salem Rashid Al Ketbi
        GOEKCE<<GUELSUEM = Gülsüm Gökçe
        Van Horn, Ira = Ira Van Horn
        Nguyen Van, Ba = Nguyen Van Ba
        Garcia Lopez, J.D. = Juan Diego Garcia Lopez
        M.R. Tolliver = Michael Tolliver
        Tolliver, J.R. = James Tolliver
        Meena, d/o Raman = Meena Raman
        Bishop Lopez, Ana = Ana Bishop Lopez
        Santiago Perez, Yaretzi = Yaretzi Santiago Perez
        Phil James Tolliver = Phil Tolliver
        Jean Paul DUPONT = Jean Paul Dupont
        Mary Jane Ward = Mary Ward
        سارا حسن = Sara Hassan
    """),
)
def test_name_variants_match(names):
    first, second = map(build_person, names)
    assert verify_pair(first, second, Mode.BIOGRAPHIC) and verify_pair(second, first, Mode.BIOGRAPHIC)


@pytest.mark.parametrize(
    "names",
    parse_pairs("""
        Corinne Tolliver, DPM = Denise Tolliver, DPM
        CORINNE TOLLIVER, CISA = DENISE TOLLIVER, CISA
        Corinne Tolliver, Florist = Denise Tolliver, Florist
        Ahmad Zaki, Nurhaliza = Ahmad Zaki, Syafiqah
        Estate of Hugh Tolliver = Estate of Alan Tolliver
        Cadet. Hugh Tolliver = Cadet. Alan Tolliver
        Baby of Corinne Tolliver = Corinne Tolliver
        Tolliver, Baby Girl Corinne = Corinne Tolliver
        Corinnesgirl Tolliver = Corinne Tolliver
        B/O Corinne Tolliver = Corinne Tolliver
        Hijo de Rocio Ibarra = Rocio Ibarra
        Twin A Corinne Tolliver = Twin B Corinne Tolliver
        Baby Boy Ibarra Montes = Baby Boy Ibarra Montes
        S. Vignesh = S. Saravanan
        Kavitha M = Revathi M
        P. Arun Kumar = P. Vinoth Kumar
        J. Edgar Tolliver = J. Alan Tolliver
        เด็กชายต้น ใจดี = เด็กชายบอย ใจดี
        Orlov Pavel Vladimirovich = Orlov Pavel Vladislavovich
        Ольга Петровна Орлова = Ольга Ивановна Орлова
        Anil Kumar s/o Ram Prasad = Anil Kumar s/o Shyam Prasad
        Salem bin Rashid Al Ketbi = Salem bin Hamad Al Ketbi
    """),
)
def test_relatives_and_namesakes_do_not_match(names):
    first, second = map(build_person, names)
    assert not verify_pair(first, second, Mode.BIOGRAPHIC) and not verify_pair(second, first, Mode.BIOGRAPHIC)


@pytest.mark.parametrize(
    ("given_name", "family_name"),
    [
        ("Dr. Corinne", "Tolliver, LCSW"),
        ("Corinne, RN", "Tolliver"),
        ("Estate of Corinne", "Tolliver"),
        ("Estate of", "Corinne Tolliver"),
        ("Corinne", "Tolliver Trustee"),
        ("Corinne", "Tolliver c/o Hugh Baptiste"),
    ],
)
def test_affixes_in_separate_fields_are_ignored(given_name, family_name):
    record = build_person(given_name=given_name, family_name=family_name)
    assert verify_pair(record, build_person("Corinne Tolliver"), Mode.BIOGRAPHIC)


def test_family_name_that_is_also_title_is_preserved():
    assert parse_name(build_person("Eng Wei Ming")).parts == [["eng", "wei", "ming"]]


def test_the_resnet_bundle_ignores_affixes_and_repairs_text():
    expected = encode_details(build_person("Renée Tolliver"), "resnet").record
    for name in ("Renée Tolliver, LCSW", "Estate of Renée Tolliver", "RenÃ©e Tolliver"):
        actual = encode_details(build_person(name), "resnet").record
        assert all(actual[plane] == pytest.approx(vector) for plane, vector in expected.items())


@pytest.mark.parametrize("address", ["MÃ¼llerstraÃŸe 5, KÃ¶ln", "M&uuml;llerstra&szlig;e 5, K&#246;ln"])
def test_a_damaged_address_is_repaired(address):
    clean = build_person("Corinne Tolliver", "Müllerstraße 5, Köln")
    assert encode_details(replace(clean, address=address)).probe["address"] == pytest.approx(
        encode_details(clean).probe["address"]
    )


def test_lost_accents_in_an_address_are_restored():
    damaged, clean = (
        encode_details(build_person("Ann Roy", text)) for text in ("4 Rue B?rard, Lyon", "4 Rue Bérard, Lyon")
    )
    assert damaged.probe["address"] == pytest.approx(clean.probe["address"])


@pytest.mark.parametrize("bundle", BUNDLES)
@pytest.mark.parametrize(
    ("field", "text", "cause"),
    [
        ("name", "????? ???????", "lost too many letters"),
        ("name", "王\ufffd英", "lost too many letters"),
        ("name", "A?a " * 100, "lost too many letters"),
        ("family_name", "\ufffd\ufffd\ufffd\ufffd", "lost too many letters"),
        ("address", "??. ???????, 8, ????", "lost too many letters"),
        ("name", "Павел Орлов".encode("cp1251").decode("latin-1"), "decoded as Latin-1"),
        ("name", "renã©e tolliver", "decoded as another encoding"),
        ("name", "Ия Лапин".encode().decode("mac-roman"), "decoded as another encoding"),
        ("name", "Ren%C3%A9e Tolliver", "escape sequence"),
        ("given_name", "Ren\\u00e9e", "escape sequence"),
    ],
)
def test_unrepairable_damage_is_rejected_with_its_cause(bundle, field, text, cause):
    with pytest.raises(FedidError) as exc_info:
        encode_details(replace(build_person("Corinne Tolliver"), **{field: text}), bundle)
    assert (exc_info.value.reason, exc_info.value.field) == (Reason.FIELD_INVALID, field)
    assert cause in exc_info.value.message and text not in exc_info.value.message


@pytest.mark.parametrize(
    "text",
    [
        "JOÃO CONCEIÇÃO",
        "IRMÃ MARIA",
        "ÅSA ÖÖBIK",
        "Mª Peña",
        "ŠÁŠA ŽÍŽALA",
        "Þórður Ægisson",
        "Ann O\u2019Neil",
        "Ann Tolliver?",
    ],
)
def test_undamaged_text_is_accepted(text):
    assert verify_pair(build_person(text), build_person(text))
