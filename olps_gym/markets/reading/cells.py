"""What a cell of text looks like. The patterns suit both `re` and Arrow's RE2."""

import re

from olps_gym.markets.reading.vocabulary import CURRENCIES

MISSING = frozenset(
    {"", "-", "--", "---", "–", "—", ".", "..", "?", "na", "n/a", "n.a.", "nan", "nat", "nd"}
    | {"null", "none", "nil", "missing", "<na>", "\\n", "#n/a", "#na", "#nv", "#n/a n/a"}
)
# Yahoo's page puts these on rows of their own among the prices.
EVENT = r"(?i)^[\d.,:/ ]+(dividend|stock splits?|capital gains?)$"
CURRENCY = rf"(?:(?:US|CA|AU|NZ|HK|[ACRS])?\$|[€£¥￥₹₩₽₺₪₿]|{CURRENCIES}|zł|Kč|kr\.?|Rs\.?)"

_SPACE = " \u00a0\u2009\u202f"
_SIGNS = rf"(?:[-+−({_SPACE}]|{CURRENCY})*"
NUMBER = (
    rf"^\s*{_SIGNS}[.,]?[0-9０-９](?:[0-9０-９.,．'’{_SPACE}]*[0-9０-９])?\.?(?:[eE][-+]?\d+)?"
    rf"(?:[-)%{_SPACE}]|{CURRENCY})*\s*$"
)

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_SPELLINGS = (
    r"\d{4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,2}[.日]?",
    r"\d{1,2}[-/.] ?\d{1,2}[-/.] ?(?:\d{4}|\d\d)",
    rf"{_DAY}[-/. ]*{_MONTH}[-/., ]*(?:\d{{4}}|\d\d)",
    rf"{_MONTH}[-/. ]*{_DAY}(?:[-/., ]+\d{{4}}|,?[-/. ]+\d\d)",
    rf"\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d{{1,2}})?",
    rf"{_MONTH}(?:[-/., ]+\d{{4}}|[- ]\d\d)",
    r"\d{4}[-/m]\d{1,2}",
    r"\d{1,2}[-/]\d{4}",
    r"\d{8}[ t]\d\d:?\d\d(?::?\d\d)?z?",
)
WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+"
DATE = rf"(?i)^\s*(?:{WEEKDAY})?(?:{'|'.join(_SPELLINGS)})(?:(?:[t:.]|,? +)\d[^,;|\t]*)?\s*$"
CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d(\.\d+)?)? ?([ap]m)?$"

_NUMBER, _DATE = re.compile(NUMBER), re.compile(DATE)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def is_number(cell: str) -> bool:
    return _NUMBER.match(cell) is not None and not is_date(cell)


def is_fraction(cell: str) -> bool:
    """Whether a cell is a number that cannot be a numeric ticker such as 7203."""
    return is_number(cell) and not cell.strip().isdigit()


def has_digit(cell: str) -> bool:
    return any(character.isdigit() for character in cell)
