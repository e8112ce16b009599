"""Evidence from a column's name. It is only a hint: `detection.py` checks it against the values."""

import re
from enum import Enum, auto

WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # in camel case or snake case
INDEX_PATTERN = re.compile(r"Unnamed: 0(\.\d+)?|index|level_0")  # as pandas saves and rereads one
ENTITY_PATTERN = re.compile(
    r"(pat|patient|subject|participant|person|speaker|author|student|employee|cust|customer|client"
    r"|user|member|household|family|account|device|session|mrn|email)(no|nr|num|code|key|name)?"
)
STANDARD_CODE_PATTERN = re.compile(
    r"\b(zip|post(al)? ?code|postal|pin ?code|plz|fips|port|naics|sic|mcc)( ?code| \d)?$"
)
# Matches caseid, pid and uuid, but not paid, valid, fluid or grid.
ID_SUFFIX_PATTERN = re.compile(r"\w*(?<![ao])(?<!flu|iqu|val|sol|lip|rap|hum|cov|ybr)(?<!ac|gr)id")
# English words that also read as abbreviations: `mid` is a price, or a movie's id.
AMBIGUOUS_WORD_PATTERN = re.compile(
    r"(max|min|best|last|high|low|open|out|over|under|re|avg)?(bid|mid)"
    r"|(k|l|r|sk|ar|av|rig|tim|viv|morb|turb|pyram|orch)id"
)
NUMBER_WORDS = frozenset({"no", "nr", "nbr", "number"})
CODE_WORDS = NUMBER_WORDS | {"num", "code"}


class NameHint(Enum):
    """What a column's name suggests that it holds."""

    NONE = auto()
    ID = auto()  # order_id
    INDEX = auto()  # index
    UNNAMED_FIRST = auto()  # a saved index, or the first feature of a file without a header
    STANDARD_CODE = auto()  # zip, port
    CODE = auto()  # product_code
    ENTITY = auto()  # patient, caseid
    NUMBERED_ENTITY = auto()  # policy_number, which is both CODE and ENTITY
    AMBIGUOUS = auto()  # bid

    @property
    def suggests_code(self) -> bool:
        return self in (NameHint.CODE, NameHint.NUMBERED_ENTITY)

    @property
    def suggests_entity(self) -> bool:
        return self in (NameHint.ID, NameHint.ENTITY, NameHint.NUMBERED_ENTITY)

    @property
    def suggests_saved_index(self) -> bool:
        return self in (NameHint.INDEX, NameHint.UNNAMED_FIRST)


def classify_name(name: str) -> NameHint:
    """Return what `name` suggests. `AccountNo` is a code; `lines_of_code` is not."""
    words = [word.lower() for word in WORD_PATTERN.findall(name)] or [""]
    last_word = words[-1]
    if "id" in (words[0], last_word):
        return NameHint.ID
    if INDEX_PATTERN.fullmatch(name):
        return NameHint.INDEX
    if name == "column 1":
        return NameHint.UNNAMED_FIRST
    if STANDARD_CODE_PATTERN.search(" ".join(words)):
        return NameHint.STANDARD_CODE
    if AMBIGUOUS_WORD_PATTERN.fullmatch(last_word):
        return NameHint.AMBIGUOUS
    is_compound = len(words) > 1
    is_entity = bool(
        (is_compound and last_word in NUMBER_WORDS)
        or ENTITY_PATTERN.fullmatch("".join(words))
        or ID_SUFFIX_PATTERN.fullmatch(last_word)
    )
    if is_compound and last_word in CODE_WORDS and "of" not in words:
        return NameHint.NUMBERED_ENTITY if is_entity else NameHint.CODE
    return NameHint.ENTITY if is_entity else NameHint.NONE


def is_id_name(name: str) -> bool:
    """Return whether the first or last word of `name` is `id`."""
    return classify_name(name) is NameHint.ID
