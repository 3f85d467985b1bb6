"""Lists of titles, credentials and account wording, stored as the keys that `build_lookup_key` returns."""

import re

from fedid_models.normalization.transliteration import to_ascii


def build_lookup_key(word: str) -> str:
    """Return `word` in lower case, without punctuation. Only Latin letters are transliterated to ASCII.

    Arabic omits vowels, so the transliterations of Sara and Adam would be the titles Sra and Adm.
    """
    if re.search("[\u0370-\u1dff\u2e80-\ud7a3]", word):
        return re.sub(r"[.:-]", "", word.casefold())
    return re.sub("[^a-z0-9]", "", to_ascii(word))


def _build_lookup_keys(words: str) -> frozenset[str]:
    return frozenset(map(build_lookup_key, words.split()))


SEX_BY_TITLE = dict.fromkeys(
    _build_lookup_keys("mr mister sir herr herrn monsieur mstr dhr"), "m"
) | dict.fromkeys(
    _build_lookup_keys("mrs ms miss mme mlle frau sra srta smt madam madame mademoiselle mdm mevr mevrouw"),
    "f",
)

TITLES = frozenset(SEX_BY_TITLE) | _build_lookup_keys("""
    mx messrs mmes dr dra drs dres doctor doctora docteur doktor dott dottssa dottore dottoressa ssa drssa
    prof profa profssa professor professora profesor profesora professeur professore assoc asst emeritus
    rev revd reverend fr msgr mgr monsignor archbishop archdeacon chaplain rabbi evangelist apostle pfarrer
    capt cpt captain lt lieut lieutenant sgt sergeant ssgt tsgt msgt smsgt cmsgt gysgt sgtmaj ssg sfc msg sgm
    csm 1sg 1lt 2lt 1stlt 2ndlt ltjg ltc ltcol ltg ltgen majgen briggen lcdr cdr cmdr commander commodore
    cpl lcpl corporal pvt pfc spc amn cwo wo1 wo2 cw2 cw3 cw4 po1 po2 po3 cpo scpo mcpo radm vadm admiral
    colonel brigadier sqn ldr flt cdre ensign airman trooper officer ofc detective inspector insp supt
    superintendent sheriff deputy senator representative congressman congresswoman governor ambassador
    councillor councilor councilman councilwoman cllr alderman commissioner president chancellor
    honorable honourable excellency rt atty attorney barrister advocate solicitor engr engineer architect
    dipl kfm kffr habil dkfm mmag ddr univ mudr judr phdr rndr mvdr inz avv avvocato geom dottor sigra signor
    signora signorina senhor senhora senorita lcdo lcda licda licenciado licenciada ingeniero ingeniera arq
    mtro mtra shri shrimati srimati shree siti mst mosammat alhaji alhaja hajia encik datin
    deceased decd decedent trustee ttee executor executrix oberst hauptmann leutnant cadet surgeon
    viscount viscountess countess baroness duchess freiherr freifrau
    श्रीमती डॉ الدكتور الدكتورة دكتور المهندس الأستاذ د. госпожа господин г-н г-жа д-р доктор проф
""")  # noqa: RUF001
"""Always titles, unless the word is a family name in the lexicon and is alone in its field."""

TITLES_OR_NAMES = _build_lookup_keys("""
    sr hon col dame lady lord sheikh shaikh haji hj hjh hajjah hajji ing lic pastor judge father master
    mag rer iur techn oec hc mult priv doz eng arch adv pharm
    maj major gen general brig adm ens wg det constable private chief sen rep gov amb pres mayor justice
    sister brother bro mother bishop deacon canon cardinal elder vicar imam mufti maulana ustaz ustadz ustad
    padre pere abbe frei very right most the his her venerable ven swami pandit thiru thirumathi tmt selvi
    khun dato datuk seri puan bapak ibu otunba dona senor senora maitre coach nurse count late
    श्री
""")
"""Titles only before a name of at least two words."""

ABBREVIATED_TITLES = _build_lookup_keys("med dent nat phil jur pol vet sc sig barr ir est")
"""Titles only before a name of at least two words, and only with a full stop."""

SUFFIXES = _build_lookup_keys("""
    esq esquire phd dphil edd psyd pharmd scd dsc thd dmin dlitt lld llb llm jd dba dnp dpt dpm drph dsw otd
    md do dds dmd dvm vmd od dc nd aud mbbs mbchb bds bvsc bams bhms facs facp facc faap facog facep frcs frcp
    mrcp mrcs mrcgp frcpc fracp fracgp rn bsn msn lpn lvn aprn arnp np fnp fnpc fnpbc pmhnp crna crnp cnm cna
    cns cnp ccrn pa pac rph rd rdn rdh rrt pt pta ot otr otrl slp ccc cccslp emt atc lac lmt ibclc bcba cde
    lcsw licsw lmsw lisw msw bsw acsw lmft mft lpc lpcc lcpc lmhc ncc cadc abpp
    ms ba bs bsc bfa bba bed beng btech bcom barch ma msc mfa mba emba mph mpa mpp mha med meng mtech mphil
    mres mdiv mls mlis mcom mca pgce hons cpa cfa cfp cfe cia cma clu chfc cpcu ea aca acca fca fcca acma cima
    frm pe peng ceng aia faia riba mrics frics leed ap pmp cissp cisa cism ccna sphr phr shrm shrmcp
    obe mbe cbe kbe dbe kcb cmg qc kc jp mp msp mep mla frs frsa sj osb ofm op csc
    ret retd retired usa usn usaf usmc uscg usar usnr raf
    trustee trustees ttee ttees tte cotrustee tr trs tst trust successor revocable irrevocable rev irrev
    deceased decd dec dcd decedent dead late estate est executor executrix exec exor extr administrator
    administratrix admin admr custodian cust guardian gdn conservator beneficiary bene grantor settlor nominee
    minor ward poa agent payee owner proprietor borrower coborrower cosigner guarantor applicant insured
    plaintiff defendant petitioner respondent debtor tenant individually indiv etal etux etvir jtwros jtten jt
    ten wros tod pod utma ugma ira roth sep rollover hsa 401k fallecido fallecida finado finada décédé décédée
    verstorben falecido falecida
    attorney solicitor barrister notary realtor broker ceo cfo coo cto vp director manager secretary treasurer
    president vice partner
""")
"""Credentials and account wording after a name. The lexicon identifies those that are also names."""

SUFFIXES_IN_ANY_CASE = _build_lookup_keys("md dds dvm cpa rn jd mba obe mbe ret trust estate")
"""These are suffixes after a name of two words even where their case and punctuation don't show it."""


def _compile_phrases(pattern: str) -> re.Pattern[str]:
    """Return a pattern that matches whole lookup keys, each followed by a space."""
    return re.compile(f"(?:{pattern}) ")


_TRUST_PATTERN = "(?:(?:revocable|irrevocable|rev|irrev|living|liv|family|testamentary) )*(?:trust|tr)"
_LEGAL_ROLE_PATTERN = (
    "estate|est|heirs?|executors?|executrix|exors?|administrators?|administratrix|(?:co|successor )?trustees?"
    f"|ttees?|custodian|cust|guardian|conservator|(?:personal )?(?:representative|rep)|payee|{_TRUST_PATTERN}"
    "|attorney in fact|power of attorney|poa|agent|nominee|beneficiary|account|ira"
    "|in trust|in memory|on behalf"
)
ACCOUNT_PREFIX = _compile_phrases(
    f"(?:as |the )?(?:{_LEGAL_ROLE_PATTERN}) (?:of|for|fbo)(?: the)?"
    "|for the benefit of|in the matter of|in re|the late"
    "|fbo|itf|attn|attention|care of|(?:sucesion|herederos|succession|heritiers|espolio|herdeiros) de"
    "|(?:nachlass|erben|erbengemeinschaft)(?: von| nach)?|eredi di|erven van"
    "|(?:tan|puan) sri(?= .+ .+ )|estate(?= .+ .+ )"
)
"""Before a name, this is dropped. After a whole name, it introduces another party, who is dropped too."""

ACCOUNT_SUFFIX = _compile_phrases(
    f"(?:revocable|irrevocable|living|family) {_TRUST_PATTERN}"
    "|(?:as )?(?:trustees?|ttees?|custodian|cust|executor)"
    "|et (?:al|ux|vir)|(?:an?) (?:minor|individual|(?:single|married|unmarried) (?:man|woman|person))"
    "|an? widow(?:er)?|(?:attorney|counselor) at law|attorney in fact|power of attorney"
    "|(?:personal|legal) (?:representative|guardian)"
    "|(?:payable|transfer) on death|joint tenants?|sole proprietor|(?:rep|representative) payee|minor child"
    "|do not (?:use|mail|contact)|dtd|uad|udt|under (?:agreement|the will)|also known as|formerly known as"
    "|doing business as|trading as|(?:aka|fka|nka|dba|utma|ugma)(?= .)"
    "|(?:pod|tod|alias|dit|c/o)(?= .+ .+ )"
)
"""After a whole name, this and all that follows it is dropped."""

BIRTH_NAME_MARKER = _compile_phrases("nee|geb|geborene?|formerly|maiden name|nacida|nata|urozhd")

_INFANT_PATTERN = "baby|infant|newborn|twin|triplet"
_BIRTH_ORDER_PATTERN = "[a-d1-4]|one|two|three|i|ii"
RELATIVE_MARKER = _compile_phrases(
    f"(?:(?:{_INFANT_PATTERN}) ?(?:boy|girl|male|female)|(?:male|female) (?:infant|child|baby)"
    "|newborn|neonate)"
    f"(?: ?(?:{_BIRTH_ORDER_PATTERN}))?(?: of)?"
    f"|(?:{_INFANT_PATTERN}|fetus)(?: ?(?:{_BIRTH_ORDER_PATTERN}))? of|b/o"
    "|(?:rn|recien nacid[oa]|recem ?nascid[oa]|bebe|nouveau ?nee?) d[aeo]|[a-z]{3,}s(?:boy|girl)"
    "|baby(?:boy|girl)[a-z]{3,}"
)
"""Indicates that the given name is the mother's, and that the person's own is not recorded."""

RELATIVE_PREFIX = _compile_phrases(
    "(?:son|daughter|child|boy|girl|wife|husband|spouse|widow|mother|father|parents?|dependent) of|[sdw]/o"
    "|(?:hij[oa]|filh[oa]|enfant|fils|fille|viuda|veuve|esposa) d[aeo]|(?:kind|sohn|tochter) von"
    f"|(?:baby|twin|triplet) (?:{_BIRTH_ORDER_PATTERN})|(?:twin|triplet)[a-d1-4]"
)
"""Like `RELATIVE_MARKER`, but only before the name."""

NEWBORN_ABBREVIATIONS = _build_lookup_keys("bg bb nb girl boy")
"""Like `RELATIVE_MARKER`, but only before a name of at least two words."""

TITLE_ENDING = re.compile(".{3,}(?:wom[ae]n|person|master|meister|[ct]or|ist|[ae]nt|ess|ary)")
"""An unlisted word with such an ending is a title if a common given name follows it."""

_THAI_CONSONANT_OR_LEADING_VOWEL = "[\u0e01-\u0e2e\u0e40-\u0e44]"
JOINED_HONORIFIC = re.compile(
    # Thai has no space after a title. A following vowel sign indicates a name that starts like a title.
    r"(?<![\u0e01-\u0e4e])(?:นางสาว|นาง|นาย(?:แพทย์)?|แพทย์หญิง|เด็กชาย|เด็กหญิง|คุณ(?:หญิง)?|ว่าที่|(?:[ก-ฮ]{1,3}\.)+)"
    rf"(?=\s|{_THAI_CONSONANT_OR_LEADING_VOWEL}[\u0e01-\u0e4e])"
    r"|(?:(?<=[\u3040-\u9fff\uac00-\ud7a3]{2})|(?<=\s))(?:先生|女士|小姐|太太|博士|様|さん|さま|殿|님|귀하)(?!\w)"
)
