"""What the headers of price exports mean. Every set holds `key`s."""

import re
import unicodedata
from functools import lru_cache

CURRENCIES = "USD|EUR|GBP|GBX|JPY|CHF|CAD|AUD|NZD|CNY|HKD|INR|KRW|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR"


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Where several may be present, the earlier wins.
ADJUSTED = _words(
    "adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice "
    "adjustedclosingprice adjusted adjprice adjustedprice adjprc totreturnindexgrossdvds"
)
CLOSES = _words(
    "close closeprice closingprice closelast closing pxlast lastprice price prices "
    "prc dlyprc mthprc"
)
# These are tickers too, so they count only among other fields.
DOUBTFUL_CLOSES = _words("last nav settle value px")
RETURNS = _words("ret dlyret mthret totalreturn return returns relative relatives")
VOLUMES = _words("volume volumen wolumen volumes totalvolume tickvol tickvolume umsatz turnover")
RANGES = _words("open high low openprice highprice lowprice pxopen pxhigh pxlow")
_OTHER_FIELDS = _words(
    "vol pxvolume adjopen adjhigh adjlow adjvolume dividend dividends dividendamount divcash "
    "stocksplits splitfactor splitcoefficient capitalgains change changepercent pctchange "
    "bid ask vwap spread openint openinterest marketcap trades prevclose previousclose"
)
FIELDS = frozenset(ADJUSTED + CLOSES + DOUBTFUL_CLOSES + RETURNS + VOLUMES + RANGES + _OTHER_FIELDS)
# Permanent identifiers come first, because tickers change and are reused.
CERTAIN_TICKERS = _words("permno ticker tic symbol tickers symbols tscode secid isin cusip gvkey")
# These may also name an asset or a remark in a wide table.
TICKERS = CERTAIN_TICKERS + _words(
    "sym asset instrument security ric stock code pair coin fund company name variable id"
)
DATES = _words(
    "date datetime tradedate tradingdate pricedate datadate dlycaldt mthcaldt caldt timestamp "
    "opentime dates datum data fecha observationdate time ts dt unix day month yyyymm week year"
)
STEPS = _words("period step t")
ROW_NUMBERS = _words("index level0 row rownumber rowid n no nr num number id obs sno x")
CALENDAR = _words("year quarter month week day weekday dayofweek hour minute")

_DECORATION = re.compile(rf"^\d[a-z]?\.\s|\((?:{CURRENCIES}|[$€£¥])\)|^unnamed: \d+.*", re.I)
# Yahoo's page puts a tooltip's text into these two headers.
_TOOLTIP = re.compile(r"(?<=close)\W*(adjusted )?close price adjusted.*", re.I)


@lru_cache(maxsize=4096)
def key(header: str) -> str:
    """Reduce a header to its letters and digits: '5. Adj Close*' gives 'adjclose'."""
    bare = _TOOLTIP.sub("", _DECORATION.sub("", header))
    return re.sub(r"[\W_]+", "", bare).casefold()


def tidy(name: str) -> str:
    """Return a name without stray spaces, control characters or odd Unicode forms."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
    return " ".join(re.sub("[\x00-\x1f\u200b\ufeff]", " ", name).split())
