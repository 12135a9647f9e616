"""The reader's settings and limits."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.markets.panel import DEFAULT_MAX_GAP

KINDS = ("prices", "returns", "percent", "relatives")
MAX_BYTES = 2 * 10**9
MAX_ASSETS = 10_000
MAX_COLUMNS = 100_000  # bars take several columns an asset
MAX_CELLS = 250_000_000  # dates times assets


@dataclass(frozen=True)
class Options:
    """The keywords of `load_market`, which documents them."""

    price_column: str | None = None
    kind: str | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    assets: Sequence[str] | None = None
    max_gap: int = DEFAULT_MAX_GAP

    def __post_init__(self) -> None:
        checks.whole("max_gap", self.max_gap)
        if self.kind is not None:
            checks.known("kind", self.kind, KINDS)
        if not isinstance(self.dayfirst, bool | None):
            raise InputError(f"dayfirst must be True or False, not {self.dayfirst!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}")
        for name in ("price_column", "sheet"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip()):
                raise InputError(f"{name} must be a name, as text, not {value!r}")
        if self.assets is not None:
            object.__setattr__(self, "assets", _names(self.assets))

    @property
    def holds_prices(self) -> bool:
        return self.kind in (None, "prices")

    def refuse(self, reason: str, *names: str) -> None:
        """Refuse any of the named options that was set, because it cannot apply."""
        for field in fields(self):
            if field.name in names and getattr(self, field.name) != field.default:
                raise InputError(f"{field.name} does not apply: {reason}")


def _names(assets: Sequence[str]) -> tuple[str, ...]:
    if isinstance(assets, str | set) or not hasattr(assets, "__len__") or len(assets) == 0:
        raise InputError(f"assets must be a list of names, such as ['XLK', 'XLV'], not {assets!r}")
    return tuple(str(name).strip() for name in assets)


def check_size(dates: int, assets: int) -> None:
    """Refuse a panel beyond the limits before anything that large is built."""
    if assets > MAX_ASSETS:
        raise InputError(
            f"{assets:,} assets are more than the limit of {MAX_ASSETS:,}: choose some with assets"
        )
    if dates * assets > MAX_CELLS:
        raise InputError(
            f"{dates:,} dates by {assets:,} assets are more than the limit of {MAX_CELLS:,} "
            "prices: choose some with assets"
        )
