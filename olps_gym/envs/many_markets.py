"""The episodes of a list of markets, of baskets and of a generator."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from olps_gym import checks
from olps_gym.accounting import flows
from olps_gym.accounting.accounts import AccountBatch
from olps_gym.accounting.period import TermRows
from olps_gym.accounting.terms import TERM_NAMES, Terms, check_named_assets
from olps_gym.arrays import Floats, Ints
from olps_gym.envs.drawn_markets import DrawnMarkets
from olps_gym.envs.drawn_terms import DrawnTerms
from olps_gym.envs.episodes import Episodes, Randoms, Schedule
from olps_gym.envs.families import Family
from olps_gym.envs.options import only
from olps_gym.envs.simulator import Simulator
from olps_gym.envs.sources import Baskets, Markets, listed
from olps_gym.envs.varied_episodes import EpisodeDraw, VariedEpisodes, check_alike
from olps_gym.errors import InputError, LookAheadError
from olps_gym.markets import names
from olps_gym.markets.market import Market
from olps_gym.portfolio.constraints import ROUNDING

_AT_ONCE = 2**16  # prices to generate in one go, which then stay in the processor's cache
# How many of a generator's markets are kept whole, for their names, dates and rows. A user's
# function may choose among a few real ones. `DrawnMarkets` has digests of all.
_REMEMBERED, _REMEMBERED_IF_BUILT_IN = 64, 4
# Beside its arrays, an environment's random generator and ledger take as much memory as this many
# numbers.
_PER_ENVIRONMENT = 200
_PER_EPISODE, _PER_ASSET = 16, 4  # the same for an episode that is drawn, without its prices


def check_batch(option: str, count: int, observed: int = 0) -> None:
    """Refuse more environments than fit in memory, with `observed` numbers in each observation."""
    numbers = count * (_PER_ENVIRONMENT + observed)
    checks.size(f"{option}={count:,}", numbers, "use fewer, or a shorter window")


def _check_episodes(template: Simulator, count: int, periods: int = 0) -> None:
    """Refuse more episodes than fit in memory, if each keeps the prices of `periods` periods."""
    rows = periods and periods + 1 + template.tables.layout.window
    each = _PER_EPISODE + template.n_assets * max(rows, _PER_ASSET + template.terms.delay)
    way_out = "use fewer environments, or shorten episode_length"
    checks.size(f"{count:,} episodes at a time", count * each, way_out)


def _periods(schedule: Schedule, market: Market) -> int:
    """Return the length of an episode on a market."""
    length = schedule.length or len(market) - schedule.first(market)
    return min(length, schedule.limit or length, len(market))


def episodes_of(
    markets: Markets, options: Mapping[str, Any], schedule: Schedule, count: int
) -> Episodes:
    """Return the episodes of `count` accounts, with the simulator that they trade on."""
    drawn = DrawnTerms({**options, "episode_length": schedule.length})
    if not isinstance(markets, Family) or markets.process:  # other generators' assets may vary
        check_named_assets(drawn.usual, listed(markets))
    flows.check_dates(drawn.usual, listed(markets))
    if isinstance(markets, Family):
        return Generated(markets, drawn, schedule, count)
    if isinstance(markets, Baskets):
        return FromBaskets(markets, drawn, schedule, count)
    if isinstance(markets, Market) and not drawn.ranges:
        _check_episodes(simulator := drawn.simulator(markets, schedule.first(markets)), count)
        return Episodes(simulator, schedule)
    return Listed([markets] if isinstance(markets, Market) else markets, drawn, schedule, count)


class Listed(VariedEpisodes):
    """Episodes from a list. Each market is copied once, unless drawn terms change its tables."""

    def __init__(
        self, markets: list[Market], drawn: DrawnTerms, schedule: Schedule, count: int
    ) -> None:
        sources = [drawn.simulator(market, schedule.first(market)) for market in markets]
        widest = max(sources, key=lambda each: each.n_assets)
        copied = min(_periods(schedule, market) for market in markets) * drawn.change_tables
        _check_episodes(widest, count, copied)
        super().__init__(widest, drawn, schedule, count)
        pool = self.simulator
        for source in sources:
            check_alike(sources[0], source)
        if len({market.assets for market in markets}) > 1:
            pool.assets = _by_place(pool)
        pool.markets, self._markets = markets, markets
        self._periods = np.array([*map(len, markets)])
        self._firsts = np.array([*map(schedule.first, markets)])
        self._term_rows = TermRows.stack([pool.padded(each.trading.terms) for each in sources])
        self._allow([t for each in markets for t in drawn.extremes(each, schedule.first(each))])
        self._sources = sources if any(map(drawn.change_tables_of, sources)) else []
        if not self._sources:
            self._origins = pool.allocate(self._periods + 1)
            for origin, source in zip(self._origins.tolist(), sources, strict=True):
                pool.write(origin, source, range(len(source.market) + 1))

    def market(self, label: int) -> Market:
        return self._markets[label]

    @property
    def _choices(self) -> int:
        return len(self._markets)

    def _labels(self, shares: Floats) -> Ints:
        """Choose so that each market is traded in proportion to its rows."""
        rows = self._periods - self._firsts
        ends = np.cumsum(rows if self.schedule.length else np.ones_like(rows))
        return np.asarray(ends.searchsorted(shares * ends[-1], "right"))

    def _write_episodes(self, draw: EpisodeDraw, schedule: Schedule, from_start: bool) -> None:
        labels = draw.labels.tolist()
        if self._sources:
            for k, label in enumerate(labels):
                self._copy(draw, k, schedule, self._sources[label])
        else:
            firsts = self._firsts[draw.labels]
            if from_start:
                firsts = np.array([schedule.first(self._markets[label]) for label in labels])
            draw.starts, draw.ends = schedule.spans(firsts, self._periods[draw.labels], draw.shares)
            draw.origins = self._origins[draw.labels]
        self.simulator.set_terms(draw.which, self._term_rows.take(draw.labels))
        for k, label in enumerate(labels if self._limits_vary else ()):
            self._set_terms(draw, k, self._markets[label], self._template)


class FromBaskets(VariedEpisodes):
    """Each market's tables are built once, and an episode copies its rows and assets from them."""

    def __init__(self, baskets: Baskets, drawn: DrawnTerms, schedule: Schedule, count: int) -> None:
        self.baskets, self.drawn = baskets, drawn
        self._sources, samples = [], []
        for market, size in zip(baskets.markets, baskets.sizes, strict=True):
            schedule.first(market)
            if not baskets.shares_terms:
                _check_caps(drawn, market, size)
            samples.append(market[:1].with_columns([*range(size)]))
            self._sources.append(self._source(market, size))
        terms = [self._terms(*each, {}) for each in zip(samples, self._sources, strict=True)]
        widest = int(np.argmax(baskets.sizes))
        template = self._sources[widest].narrowed(samples[widest], terms[widest], drawn.usual)
        _check_episodes(template, count, min(_periods(schedule, m) for m in baskets.markets))
        super().__init__(template, drawn, schedule, count)
        pool = self.simulator
        for source in self._sources:
            check_alike(self._sources[0], source)
        pool.markets, pool.assets = [*baskets.markets], _by_place(pool)
        self._term_rows = [pool.padded(TermRows.of(each)) for each in terms]
        given = only(TERM_NAMES, drawn.usual).values()
        self._by_name = any(hasattr(term, "keys") for term in given)
        varied = (
            [] if baskets.shares_terms else [t for m in samples for t in drawn.extremes(m, None)]
        )
        self._allow([*terms, *varied])

    def market(self, label: int) -> Market:
        return self.baskets(label)

    def _source(self, market: Market, size: int) -> Simulator:
        """Return a whole market's tables. The limits and the cost are each basket's own."""
        options = self.drawn.options(market)
        options.update(floor=0.0, cap=1.0, cost=0.0, group_floor=None, group_cap=None)
        if self.baskets.shares_terms and options.get("capital") is not None:
            options["capital"] *= size / market.n_assets
        return Simulator(market, options)

    def _terms(self, market: Market, source: Simulator, drawn: dict[str, Any]) -> Terms:
        if not self.baskets.shares_terms:
            return self.drawn.terms(market, **drawn)
        return self.drawn.terms(source.market, **drawn).shared_with(market)

    def _write_episodes(self, draw: EpisodeDraw, schedule: Schedule, from_start: bool) -> None:
        for k, seed in enumerate(draw.labels.tolist()):
            place, columns = self.baskets.choose(seed)
            source = self._sources[place]
            part = self._copy(draw, k, schedule, source, columns)
            if self._limits_vary or self._by_name:
                self._set_terms(draw, k, part or source.market[:1].with_columns(columns), source)
            else:
                self.simulator.set_terms(draw.which[[k]], self._term_rows[place])


class Generated(VariedEpisodes):
    """Each episode gets a new market, in a block that its account reuses."""

    def __init__(self, family: Family, drawn: DrawnTerms, schedule: Schedule, count: int) -> None:
        self.family, sample = family, family.sample
        template = Simulator(sample, drawn.options(sample))
        _check_episodes(template, count, _periods(schedule, sample))
        super().__init__(template, drawn, schedule, count)
        pool = self.simulator
        pool.record = family.record or DrawnMarkets(family)
        self._allow(drawn.extremes(sample, schedule.first(sample)))
        self.keeps_history = family.process is not None
        self._at_once = family.process is not None and not drawn.change_tables
        self._at_once &= _shows_only_signals(pool) and not pool.terms.has_dated_flows
        schedule.first(sample)

    def market(self, label: int) -> Market:
        return self.family.market(label)

    def begin(
        self, which: Ints, randoms: Randoms, options: Mapping[str, Any] | None = None
    ) -> AccountBatch:
        accounts = super().begin(which, randoms, options)
        # A built-in family's other seeds are random, so no test meets their markets by accident.
        if self.family.process is not None and "market" in (options or {}):
            self.simulator.record.chosen.update(accounts.ledger["market"].tolist())
        return accounts

    def _write_episodes(self, draw: EpisodeDraw, schedule: Schedule, from_start: bool) -> None:
        pool = self.simulator
        if not pool.markets and self._at_once:
            pool.markets = [self.market(int(draw.labels[0]))]
        if self.family.process is not None:  # all its rows are alike, so any will do
            schedule, draw.shares = self._after_the_window(schedule, from_start), 0 * draw.shares
        if self._at_once:
            self._draw_at_once(draw, schedule)
            return
        for k, seed in enumerate(draw.labels.tolist()):
            market = self.market(seed)
            try:
                source = self._checked(market)
                self._copy(draw, k, schedule, source)
                self._set_terms(draw, k, market, source)
            except (InputError, LookAheadError) as error:
                own = self.family.generator_seed(seed)
                raise InputError(f"the market of seed {own} cannot be used: {error}") from error
            self._remember(market)

    def _after_the_window(self, schedule: Schedule, from_start: bool) -> Schedule:
        sample, first = self.family.sample, schedule.first(self.family.sample)
        if schedule.length is not None and not from_start:
            window = self._template.tables.layout.window
            first = min(max(first, window), len(sample) - schedule.length)
        return schedule._replace(start=first)

    def _draw_at_once(self, draw: EpisodeDraw, schedule: Schedule) -> None:
        pool, sample = self.simulator, self.family.sample
        draw.starts, draw.ends = schedule.spans(schedule.first(sample), len(sample), draw.shares)
        end = int(draw.ends[0])
        draw.origins = rows = self._own_blocks(draw.which, end + 1)
        step = max(_AT_ONCE // (end * pool.n_assets), 1)
        for k in range(0, len(rows), step):
            paths = self.family.draw(draw.labels[k : k + step], end)
            pool.write_paths(rows[k : k + step], paths)
        for k in range(len(rows) if self._limits_vary else 0):
            self._set_terms(draw, k, sample, self._template)

    def _checked(self, market: Market) -> Simulator:
        # The feature functions were checked on the sample, and are the same for every market.
        source = Simulator(market, self.drawn.options(market) | {"trust_features": True})
        if source.n_assets > self._template.n_assets:
            raise InputError(
                f"it has {market.n_assets} assets, and that of seed 0 only "
                f"{self.family.sample.n_assets}. Make that one the widest, or declare the widths "
                "with synthetic.family(generator, assets=Range(least, most, integer=True))"
            )
        check_alike(self._template, source)
        if market.assets != self.family.sample.assets:
            self.simulator.assets = _by_place(self.simulator)
        return source

    def _remember(self, market: Market) -> None:
        """Note a market, so that a test on its rows is flagged. Some are also kept whole."""
        if self.family.process is None:
            self.simulator.record.add(market)
        kept = self.simulator.markets
        if len(kept) <= (_REMEMBERED if self.family.process is None else _REMEMBERED_IF_BUILT_IN):
            alike = (each for each in kept if np.array_equal(each.values[-1], market.values[-1]))
            if all(each.checksum != market.checksum for each in alike):
                kept.append(market)
        elif market.dated and kept[-1].dated:
            kept[-1] = max(kept[-1], market, key=lambda each: each.closes[-1].value)


def _check_caps(drawn: DrawnTerms, market: Market, size: int) -> None:
    """Refuse caps that some basket of `size` assets could not meet."""
    free = {"floor": 0.0, "group_floor": None, "group_cap": None}
    lowest = {name: span.low for name, span in drawn.ranges.items() if name == "cap"}
    terms = drawn.terms(market, **free, **lowest)
    needed = terms.exposures[0] if terms.has_cash else 1
    if (total := np.sort(terms.caps[: market.n_assets])[:size].sum()) < needed - ROUNDING:
        raise InputError(
            f"the caps of a basket of {size} assets may sum to only {total:g}, but it must hold "
            f"{needed:g}: raise the cap, or draw more assets"
        )


def _by_place(simulator: Simulator) -> tuple[str, ...]:
    """Return names for columns whose assets differ from episode to episode."""
    risky = simulator.market.n_assets
    return (*names.numbered(risky), *simulator.terms.assets[risky:])


def _shows_only_signals(simulator: Simulator) -> bool:
    """Whether the observation has nothing of the market but returns and its own named fields."""
    options = simulator.options
    named = isinstance(options.get("asset_features"), str | list | tuple | None)
    past, extras = simulator.tables.layout.window, simulator.tables.shown.extras.shape[2]
    own = set(simulator.tables.names[past : past + extras]) <= set(simulator.market.indicator_names)
    return named and own and options.get("market_features") is None
