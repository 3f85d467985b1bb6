"""Normalizes an address to a sequence of words in their postal abbreviations."""

import re

from fedid_models.normalization.synonyms import parse_synonym_table
from fedid_models.normalization.transliteration import to_ascii

# The common street suffixes and directions of USPS Publication 28, and a few from other postal services.
_STREET_WORDS = parse_synonym_table("""
    aly alley, anx annex, arc arcade, ave avenue av aven, bch beach, bnd bend, blf bluff, blvd boulevard boul,
    br branch, brg bridge, brk brook, bg burg, byp bypass, cp camp, cyn canyon, cpe cape, cswy causeway,
    ctr center centre, cir circle circ, cct circuit, clf cliff, cl close, clb club, cmn common, cor corner,
    crse course, ct court crt connecticut, cv cove, crk creek, cres crescent, crst crest, xing crossing,
    xrd crossroad, curv curve, dl dale, dm dam, dv divide, dr drive drv, est estate, expy expressway,
    ext extension, fls falls, fry ferry, fld field, flt flat, frd ford, frst forest, frg forge, frk fork,
    ft fort, fwy freeway, gdn garden, gtwy gateway, gln glen, grn green, grv grove, hbr harbor harbour,
    hvn haven, hts heights, hwy highway, hl hill, holw hollow, inlt inlet, is island, jct junction, knl knoll,
    ky key kentucky, lk lake, lndg landing, ln lane, lgt light, lf loaf, lck lock, ldg lodge, loop, mnr manor,
    mdw meadow, ml mill, msn mission, mtwy motorway, mt mount montana, mtn mountain, nck neck, orch orchard,
    opas overpass, pde parade, park, pkwy parkway pky, psge passage, pne pine, pl place, pln plain, plz plaza,
    pt point, prt port, pr prairie puerto_rico, radl radial, rnch ranch, rpd rapid, rst rest, rdg ridge,
    riv river, rd road, rte route, shl shoal, shr shore, skwy skyway, spg spring, sq square, sta station,
    stra stravenue, strm stream, st street str saint, smt summit, ter terrace tce, trwy throughway,
    trce trace, trak track, trfy trafficway, trl trail, tunl tunnel, tpke turnpike, upas underpass, un union,
    vly valley, via viaduct, vw view, vlg village vlge, vl ville, vis vista, way, wl well,
    n north, s south, e east, w west, ne northeast n_e north_east nebraska, nw northwest n_w north_west,
    se southeast s_e south_east, sw southwest s_w south_west,
    po post_office p_o, bldg building, fl floor florida
""")
_REGIONS = parse_synonym_table("""
    al alabama, ak alaska, az arizona, ar arkansas, ca california, co colorado, de delaware,
    dc district_of_columbia d_c, ga georgia, hi hawaii, id idaho, il illinois, in indiana, ia iowa, ks kansas,
    la louisiana, me maine, md maryland, ma massachusetts, mi michigan, mn minnesota, ms mississippi,
    mo missouri, nv nevada, nh new_hampshire, nj new_jersey, nm new_mexico, ny new_york n_y,
    nc north_carolina, nd north_dakota, oh ohio, ok oklahoma, or oregon, pa pennsylvania, ri rhode_island,
    sc south_carolina, sd south_dakota, tn tennessee, tx texas, ut utah, vt vermont, va virginia,
    wa washington western_australia, wv west_virginia, wi wisconsin, wy wyoming,
    nsw new_south_wales, vic victoria, qld queensland, sa south_australia, tas tasmania
""")
_ORDINALS = parse_synonym_table(
    "1 first, 2 second, 3 third, 4 fourth, 5 fifth, 6 sixth, 7 seventh, 8 eighth, 9 ninth, 10 tenth"
)
_COMMON_WORDS = _STREET_WORDS | _REGIONS
# A plural counts as its singular: "Gardens", "Gdns" and "Garden" are rarely different places.
_SHORT_FORMS = {f"{long}s": short for long, short in _STREET_WORDS.items() if len(short) > 1}
_SHORT_FORMS |= _COMMON_WORDS | _ORDINALS
_PHRASE_PATTERN = "|".join(spelling for spelling in _SHORT_FORMS if " " in spelling)
_WORD_PATTERN = re.compile(rf"\b(?:{_PHRASE_PATTERN})\b|[a-z]+|\d+")
# "Apt 4", "Unit 4" and "#4" are equivalent, and few source files include the country.
_STOP_WORDS = re.compile(
    r"\b(?:apartment|apt|unit|suite|ste|room|rm|no|usa|u s a|united states(?: of america)?)\b"
)
_PLACEHOLDER = re.compile(
    "0+|n ?a|none|null|nil|nan|unknown|not (?:known|given|provided|available)|homeless"
    "|no fixed (?:abode|address)"
)


def normalize_address(text: str) -> tuple[str, ...]:
    """Return lower-case ASCII words and numbers in input order, or () for a placeholder such as "unknown"."""
    text = re.sub(r"(?<=\b\d{5})-\d{4}\b|(?<=\d)(?:st|nd|rd|th)\b", "", to_ascii(text))
    text = " ".join(re.findall(r"[a-z]+|\d+", text))
    if _PLACEHOLDER.fullmatch(text):
        return ()
    words = _WORD_PATTERN.findall(" ".join(_STOP_WORDS.sub(" ", text).split()))
    # Spreadsheets drop the leading zeros of ZIP codes.
    return tuple(_SHORT_FORMS.get(word, word.lstrip("0") or "0") for word in words)


def is_common_address_word(word: str) -> bool:
    """Return whether the normalized `word` occurs in many addresses, as "st" and "tx" do."""
    return word in _COMMON_WORDS or (word.isalpha() and len(word) < 3)
