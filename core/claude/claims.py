"""What a text claims that can be checked: its quantities, times, routes and versions."""

import re
import unicodedata
from collections.abc import Iterator
from typing import Literal, NamedTuple

Kind = Literal["share", "multiple", "span", "count", "status", "number", "clock", "date", "name"]


class Claim(NamedTuple):
    kind: Kind
    text: str
    value: float = 0  # a share in percent, a span in seconds, a clock time in minutes, a date as MMDD
    last_digit: float = 0  # what one step of its last digit is worth
    hedge: str = ""  # "about", "over" or "under"


_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_SCALES = {"k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_SMALL = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_WORDS = {word: n for n, word in enumerate(_SMALL)} | {word: 10 * n for n, word in enumerate(_TENS, 2)}
_FRACTIONS = {"half": 2, "third": 3, "quarter": 4, "fifth": 5, "tenth": 10}

_MONTH = rf"(?:{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b"
_DIGITS = r"(?:\d{1,3}(?:,\d{3}){1,5}|\d{1,15})(?:\.\d{1,15})?|\.\d{1,15}"
_TIME_UNIT = r"s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hrs?|hours?|d|days?|w|weeks?"
_UNIT = rf"(?P<share>%|per ?cent(?:age)?)|(?P<multiple>x|times|fold)|(?P<span>{_TIME_UNIT})"
_HEDGES = {
    "about": r"about|around|roughly|approximately|some|close to|~",
    "over": r"over|more than|above|at least|>",
    "under": r"under|less than|fewer than|below|nearly|almost|within|<",
}
_HEDGE = "|".join(f"(?P<{name}>{words})" for name, words in _HEDGES.items())
_CLAIM = re.compile(
    rf"""(?<![\w./])(?:
        \d{{4}}-(?P<iso_month>\d\d)-(?P<iso_day>\d\d)\b
      | (?P<day>\d\d?)(?:st|nd|rd|th)?\ (?P<month>{_MONTH})(?:,?\ \d{{4}}\b)?
      | (?P<month_first>{_MONTH})\ (?P<day_last>\d\d?)(?:st|nd|rd|th)?\b(?![:%])(?:,?\ \d{{4}}\b)?
      | (?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d)?(?:\ ?(?P<half>[ap])\.?m\b|z|utc)?(?!\w)
      | (?:(?<=version\ )|(?<=release\ ))(?P<release>\d(?:[\w.+-]*\w)?)(?![\w%]|\ (?:{_TIME_UNIT})\b)
      | (?:(?:http|status)[ -])?(?P<status>[1-5]\d\d)'?s\b | (?:http|status)[ -](?P<http>[1-5]\d\d)\b
      | (?:(?:{_HEDGE.replace(" ", "[ ]")})\ ?)?(?P<digits>{_DIGITS})(?:\ ?(?P<scale>{"|".join(_SCALES)})\b)?
        (?:[ -]?(?:{_UNIT.replace(" ?", "[ ]?")}))?(?![\w/]|\.\d)
        (?=(?P<noun>\ (?:[a-z]+\ )?[a-z]{{2,}}[^su\W]s\b)?)
      | (?P<name>[\w/](?:[\w/.:@+{{}}=-]*[\w}}])?)
    )""",
    re.VERBOSE,
)
_SPELLED = re.compile(rf"\b(?:(?:{'|'.join(_WORDS)}|hundred|dozen)\b[ -]?)+(?<![ -])")


def plain(text: str) -> str:
    """One spelling, so that wide digits, invisible characters and emphasis hide nothing."""
    text = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    text = text.lower().translate(str.maketrans("×\u2010\u2215\u2044", "x-//", "*`"))
    return re.sub(r"\.{2,}|[-=]>|\s+|(?<!\w)_+|_+(?!\w)", " ", text)


def claims(text: str) -> Iterator[Claim]:
    for match in _CLAIM.finditer(_in_digits(plain(text))):
        if claim := _claim(match):
            yield claim


def _claim(match: re.Match[str]) -> Claim | None:
    text = match[0]
    if day := match["iso_day"] or match["day"] or match["day_last"]:
        month = match["iso_month"] or _MONTHS.index((match["month"] or match["month_first"])[:3]) + 1
        return Claim("date", text, 100 * int(month) + int(day))
    if match["hour"]:
        hour = int(match["hour"]) % 12 + 12 * (match["half"] == "p") if match["half"] else int(match["hour"])
        return Claim("clock", text, 60 * hour + int(match["minute"]))
    if status := match["status"] or match["http"]:
        return Claim("status", text, int(status))
    if match["digits"]:
        return _quantity(match)
    return Claim("name", text) if re.search(r"\d|\w/|/\w", text) else None


def _quantity(match: re.Match[str]) -> Claim:
    digits = match["digits"].replace(",", "")
    unit = _SCALES.get(match["scale"], 1) * (_SECONDS[match["span"][0]] if match["span"] else 1)
    kinds: dict[Kind, str] = {
        "share": match["share"],
        "multiple": match["multiple"],
        "span": match["span"],
        "count": match["noun"],
    }
    return Claim(
        next((kind for kind, said in kinds.items() if said), "number"),
        match[0],
        float(digits) * unit,
        unit / 10 ** len(digits.partition(".")[2]),
        next((hedge for hedge in _HEDGES if match[hedge]), ""),
    )


def _in_digits(text: str) -> str:
    text = re.sub(r"\bhalf(?: an |[ -])hour\b", "30 min", text)
    text = re.sub(r"\btwice\b", "2x", text)
    text = re.sub(r"\b(?:the|these|those) two\b(?![ -](?:hundred|thousand|min|hour|day))", "both", text)
    text = re.sub(r"\btwo (?=(?:[a-z-]+ ){0,2}(?:windows|thresholds|conditions)\b)", "both ", text)
    text = re.sub(r"(?<![^ ])\(?[1-5]\) (?=[a-z])", "", text) if re.search(r"\b1\) .*\b2\) ", text) else text
    text = _SPELLED.sub(_spelled, text)
    text = re.sub(r"\b(?:one|1) in (?:every )?([1-9]\d{0,5})\b(?![,.]\d| (?:min|hour|day))", _one_in, text)
    text = re.sub(r"\ban? (?=thousand|million|billion)", "1 ", text)
    text = re.sub(rf"\b(?:(\d)[ -]|an? )?({'|'.join(_FRACTIONS)})s? (?=of|the|its)", _fraction, text)
    text = re.sub(r"(?<=\d) and a half\b", ".5", text)
    text = re.sub(r"\b(\d{1,3}) ?h(?:ours?)?(?: and)? ?(\d\d?) ?m(?:in(?:ute)?s?)?\b", _minutes, text)
    text = re.sub(r"(\d[a-z%]?)/(?=\d)|(?<=\d-\d\d)t(?=\d\d:)", r"\1 ", text)  # 5m/1h, and ISO times
    # In "5 and 30 minutes", the unit belongs to both.
    return re.sub(
        rf"(?<![\w.:-])(\d[\d.]{{0,9}})(?=(?:-? (?:to|and|or) |[-–])[\d.]+[ -]?(%|x\b|(?:{_TIME_UNIT})\b))",
        r"\1\2 ",
        text,
    )


def _spelled(match: re.Match[str]) -> str:
    after = match.string[match.end() : match.end() + 12]
    if match[0] in ("one", "zero") and not re.match(
        r"[ -](?:per ?cent|second|minute|hour|day|week|thou|mill)", after
    ):
        return match[0]  # "the one that failed"
    total = 0
    for word in re.split("[ -]", match[0]):
        total = total + _WORDS[word] if word in _WORDS else max(total, 1) * (12 if word == "dozen" else 100)
    return str(total)


def _fraction(match: re.Match[str]) -> str:
    return f"about {100 * int(match[1] or 1) / _FRACTIONS[match[2]]:.0f}% "


def _one_in(match: re.Match[str]) -> str:
    return f"about {100 / int(match[1]):.4f}%"


def _minutes(match: re.Match[str]) -> str:
    if (match[1], match[2]) in (("1", "5"), ("6", "30")) and "and" in match[0]:
        return match[0]  # the policy's pairs of windows
    return f"{60 * int(match[1]) + int(match[2])} min"
