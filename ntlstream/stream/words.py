"""What a value or a quality code means when it is not a plain number."""

import math
import re
from collections.abc import Callable, Mapping

from ntlstream.config.inputs import Scheme

VOID = -math.inf  # the sender says that the tag has no good value
ALIVE = math.nan  # as a reading: the tag's sender is there, and the value has not changed
ANY_TAG = ""  # for `ALIVE`: whichever tags the partition carries

_ABSENT = (
    *("", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "---", "?"),
    *("inf", "+inf", "-inf", "infinity", "-infinity", "∞", "-∞"),
    *("#value!", "#div/0!", "#num!", "#ref!", "#name?", "#null!"),
    *("nil", "n.a.", "n/v", "#nv", "k.a.", "#wert!", "----", "***", "****", "\u2013", "\u2014"),
)
_FAILED = (
    *("bad", "badinput", "i/otimeout", "shutdown", "nodata", "commfail", "scanoff", "calcfailed"),
    *("intfshut", "ptcreated", "configure", "notconnect", "outofserv", "badtotal", "noresult"),
    *("overrange", "underrange", "invaliddata", "nosample", "arcoff-line"),
    *("unavailable", "unknown", "undefined", "invalid", "missing", "notavailable", "outofrange"),
    *("overflow", "underflow", "+over", "-over", "burnout", "ungültig", "unbekannt", "欠測"),
)
_STATES = (
    *(("true", "false"), ("on", "off"), ("running", "stopped"), ("run", "stop")),
    *(("open", "closed"), ("opened", "close"), ("active", "inactive"), ("yes", "no")),
    *(("enabled", "disabled"), ("wahr", "falsch"), ("vrai", "faux")),
)
_BUILT_IN = (
    dict.fromkeys(_ABSENT, math.nan)
    | dict.fromkeys(_FAILED, VOID)
    | {word: number for pair in _STATES for word, number in zip(pair, (1.0, 0.0), strict=True)}
)
_GOOD: dict[Scheme, Callable[[int], bool]] = {
    "opc-ua": lambda code: not code & 0xC000_0000,
    "opc-da": lambda code: code & 0xC0 == 0xC0,  # the high byte is the vendor's
    "aveva": lambda code: code == 0,
    "sparkplug": lambda code: code == 192,
    "wincc": lambda code: code == 1,
}
SCHEMES = ", ".join(_GOOD)
_GOOD_WORDS = ("good", "ok", "true", "valid", "gut", "gültig", "bueno", "正常")
_BAD_WORDS = (
    *("bad", "uncertain", "doubtful", "questionable", "stale", "false", "invalid", "error", "null"),
    *("down", "fault", "fail", "disabled", "offline", "schlecht", "fehler", "gestört", "störung"),
)
_GOOD_FLAGS = ("alarm", "unackedalarm", "overridden")  # Niagara's, for a value that is in use


def squeezed(word: str) -> str:
    return "".join(word.split()).casefold()


def meanings(states: Mapping[str, float | None]) -> dict[str, float]:
    """Maps each known word, `squeezed`, to a number, NaN or `VOID`. `states` take precedence."""
    own = {squeezed(word): VOID if number is None else number for word, number in states.items()}
    return _BUILT_IN | own


def is_good(quality: object, scheme: Scheme | None) -> bool | None:
    """Whether a quality means good. None for an unknown word, or a number with no `scheme`."""
    if isinstance(quality, dict):  # OPC UA's JSON leaves out the code of Good
        quality = quality.get("Symbol", quality.get("Code", True))
    if quality is None or isinstance(quality, bool):
        return quality is not False
    text = str(quality).strip().lower()[:200]
    if named := re.search(r"\(0x([0-9a-f]{1,8})\)$", text):  # as Telegraf writes OPC UA's codes
        return _GOOD["opc-ua"](int(named[1], 16))
    if code := re.fullmatch(r"(0x[0-9a-f]+)|(-?[0-9]+)([.,]0*)?", text):
        return _GOOD[scheme](int(code[1], 16) if code[1] else int(code[2])) if scheme else None
    if found := re.match(r"[{\[(<](.*?)[}\])>]", text):  # a list of flags, such as {down,stale}
        flags = [_word_is_good(flag.strip(), _GOOD_FLAGS) for flag in re.split("[,;|]", found[1])]
        return False if False in flags else None if None in flags else True
    return _word_is_good(text)


def _word_is_good(word: str, also_good: tuple[str, ...] = ()) -> bool | None:
    if not word or word.startswith(_GOOD_WORDS) or word in also_good:
        return True
    return False if word.startswith(_BAD_WORDS) or _BUILT_IN.get(squeezed(word)) == VOID else None
