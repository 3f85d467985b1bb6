"""Recognises a father's name within a person's name: a patronymic, or a South Indian initial."""

import re

from fedid_models.normalization.names.lexicon import NameWord, get_entry
from fedid_models.normalization.names.segmentation import RoleAssignment

_SLAVIC_SUFFIX = "[oe][vw](?:ich|itch|ych|ic|na)|i[vw]na|ichna|yich"
PATRONYMIC_PATTERN = re.compile(f".{{2,}}(?:{_SLAVIC_SUFFIX})|ilich|ogl[uy]|[kq][iy]z[iy]")
_PATRONYMIC_STEM = re.compile(f"(.{{2,}}?)[aeijy]*(?:{_SLAVIC_SUFFIX})")

# The lexicon has few South Indian given names, and lists several of them as family names.
_SOUTH_INDIAN_GIVEN_NAME = re.compile(
    ".{2,}(?:[^r]esh|uresh|kumar|kumari|priya|sh?ree|lakshmi|devi|kanth"
    "|[dj]eep|ndran|nathan|murugan|s[aw]+my|murth[iy]|selv[ai][mn]?|[rv]asan|rajan|ppan|esan)"
    "|anita|kavita|sunita|malini|nalini|shalini|nandini|ashwini|harini|harish|satish|sathish|girish|manish"
    "|karth?i[ck]*|karthikeyan|senthil|ash?ok|arun|ajith?|anand|anbu|aravind|arjun|ashwin|babu|bala|balaji|bharath?"
    "|chitra|deepa|deepak|deepika|devi|gopal|gopi|gowtham|hari|hema|kamal|kannan|karan|kiran|krishna|lakshmi"
    "|madhavan|mala|mani|manikandan|manoj|meena|mohan|murali|murugan|muthu|naveen|nirmala|padma|prabhu"
    "|prakash|prasanna|prashanth?|praveen|priya|radha|radhika|rahul|raja|rajan|raju|ravi|rekha|sanjay"
    "|saravanan|sh?ankar|sekar|selvam|selvi|shanth?i|sh?iva|sridhar|srinivas|sudha|sundar|uma|usha|valli|venkat"
    "|vijay|vijaya|vikram|vimal|vinod|vinoth|vishnu|vivek"
)
# African and European family names have these endings too, so they count only in an unlisted word.
_AMBIGUOUS_ENDING = re.compile(".{2,}(?:esh|[ie]tha|[an]th[iy]|[dst]hini|raj|[ai]vel|sri|[dhmntv]ya)")
# A word with at least this count as a Western family name is treated as one, whatever its ending.
_COMMON_FAMILY_COUNT = 12


def parse_patronymic(word: str) -> str:
    """Return the father's given name, or a stem that all romanizations of the patronymic `word` share."""
    match = _PATRONYMIC_STEM.fullmatch(word)
    if not match:
        return ""
    counts = NameWord(match[1]).count_given_candidates()
    return max(counts, key=counts.__getitem__)


def _is_south_indian_given_name(word: str) -> bool:
    if _SOUTH_INDIAN_GIVEN_NAME.fullmatch(word):
        return get_entry(word).family < max(_COMMON_FAMILY_COUNT, get_entry(word).given)
    return bool(_AMBIGUOUS_ENDING.fullmatch(word)) and not get_entry(word).family


def assign_south_indian_roles(words: list[str]) -> RoleAssignment | None:
    """In "R. Karthik" and "Karthik R.", the initial is the father's, and siblings share it."""
    initials, names = [word for word in words if len(word) == 1], [word for word in words if len(word) > 1]
    is_at_edge = len(words[0]) == 1 or len(words[-1]) == 1
    if not (names and is_at_edge and _is_south_indian_given_name(names[0])):
        return None
    if len(names) == 1:
        return RoleAssignment((names[0],), (initials[-1],), 0)
    return RoleAssignment(tuple(names[:-1]), (names[-1],), 0)
