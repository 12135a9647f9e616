"""Which tests are in-sample, given only what a saved agent keeps of its training rows."""

import json
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from olps_gym import InputError, Market, TrainingSpan, load_market, synthetic
from olps_gym.evaluation.return_digests import _spread_out
from olps_gym.evaluation.training import check_frequency, has_seen

NAMES = ["AAA", "BBB", "CCC", "DDD", "EEE"]


def prices(seed=0, rows=601):
    return (50 * synthetic.noise(rows, seed=seed).relatives.cumprod()).set_axis(NAMES, axis=1)


def undated(table, name="market"):
    relatives = (table / table.shift()).iloc[1:].reset_index(drop=True)
    return Market.from_relatives(relatives, name=name)


def dated(table, first="2020", **calendar):
    return Market.from_prices(table.set_axis(pd.date_range(first, periods=len(table), **calendar)))


def marks(span, market, *starts):
    return [has_seen(span, market, start) for start in starts]


def in_format_1(market):
    return replace(TrainingSpan.of(market), return_digests=None)


PRICES = prices()
FILE = undated(PRICES, "file")
SPAN = TrainingSpan.of(FILE[100:400])
STRANGERS = prices(1).add_prefix("X")
COPIES = {
    "same": PRICES,
    "subset": PRICES.iloc[:, 1:],
    "superset": PRICES.join(STRANGERS),
    "reordered": PRICES.iloc[:, ::-1],
    "renamed": PRICES.set_axis(list("vwxyz"), axis=1),
    "names swapped": PRICES.set_axis(NAMES[::-1], axis=1),
    "one shared": STRANGERS.assign(Y=PRICES.CCC),
    "in cents": PRICES.round(2).iloc[:, :2].add_prefix("X"),
    "rescaled": 7 * PRICES.iloc[:, 3:].add_prefix("X"),
}


@pytest.mark.parametrize("read", [undated, dated])
@pytest.mark.parametrize("copy", COPIES)
def test_any_overlap_is_marked_up_to_the_last_training_row(copy, read):
    assert marks(SPAN, read(COPIES[copy]), 0, 250, 399, 400, 500) == [True] * 3 + [False] * 2


EXACT = [copy for copy in COPIES if copy != "in cents"]


@pytest.mark.parametrize("copy", EXACT)
def test_any_30_rows_of_a_small_market_are_marked_and_later_rows_are_not(copy):
    table = COPIES[copy]
    assert all(has_seen(SPAN, undated(table.iloc[row : row + 31]), 0) for row in range(100, 370, 7))
    assert not any(has_seen(SPAN, undated(table.iloc[400 + row :]), 0) for row in range(20))


@pytest.mark.parametrize("copy", EXACT)
def test_the_very_end_of_a_copy_that_stops_inside_training_is_marked(copy):
    for end in range(200, 230):
        assert has_seen(SPAN, undated(COPIES[copy].iloc[150 : end + 1]), end - 151)


@pytest.mark.parametrize("copy", ["same", "superset", "reordered", "renamed"])
def test_whole_rows_show_an_overlap_of_a_few_rows(copy):
    for rows in (slice(201, 206), slice(397, None), slice(104)):
        assert has_seen(SPAN, undated(COPIES[copy].iloc[rows]), 0)


def test_later_prices_that_are_numbered_from_zero_again_are_not_marked():
    for name in ("file", "test", "market"):
        assert not has_seen(TrainingSpan.of(FILE[:400]), undated(PRICES.iloc[400:], name), 0)


@pytest.mark.parametrize("forget", [TrainingSpan.of, in_format_1], ids=["now", "format 1"])
@pytest.mark.parametrize("trained", [FILE[100:400], dated(PRICES)[100:400], undated(PRICES)[:300]])
def test_after_the_first_unseen_row_none_is_seen(forget, trained):
    span, tables = forget(trained), [PRICES, PRICES.iloc[:250, 1:], PRICES.iloc[:250], prices(1)]
    for market in (read(table) for table in tables for read in (undated, dated)):
        seen = marks(span, market, *range(0, len(market), 49), len(market) - 1)
        assert seen == sorted(seen, reverse=True)


def test_a_slice_of_the_file_is_marked_however_short():
    assert has_seen(SPAN, FILE.with_assets(NAMES[:2])[202:203], 0)


@pytest.mark.parametrize("span", [SPAN, in_format_1(FILE[100:400])], ids=["now", "format 1"])
def test_rows_before_those_of_training_are_marked(span):
    assert has_seen(span, FILE[:50], 0)
    assert has_seen(span, undated(PRICES.iloc[:50, 1:], "copy"), 0)
    assert not has_seen(span, undated(STRANGERS.iloc[:50], "other"), 0)


def test_the_same_file_rebalanced_on_other_days_is_marked():
    span = TrainingSpan.of(FILE.resample(5)[:60])
    assert marks(span, FILE.resample(5, offset=2), 0, 59, 60) == [True, True, False]


def test_dated_training_is_found_in_an_undated_or_redated_copy():
    span, fewer = TrainingSpan.of(dated(PRICES)[:400]), PRICES.iloc[:, 1:]
    for market in (dated(PRICES), undated(fewer), dated(fewer, "2030")):
        assert marks(span, market, 0, 399, 400) == [True, True, False]
    assert marks(span, dated(STRANGERS), 399, 400) == [True, False]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("clock", ["tz_localize", "tz_convert"])
def test_zoned_against_unzoned_times(zone, clock):
    table = PRICES.set_axis(pd.date_range("2020", periods=len(PRICES), freq="h", tz=zone))
    unzoned = getattr(table, clock)(None)
    for trained, given in [(table, unzoned), (unzoned, table), (table, table.tz_convert("UTC"))]:
        rows, market = Market.from_prices(trained)[:400], Market.from_prices(given.iloc[:, 1:])
        assert marks(TrainingSpan.of(rows), market, 0, 399, 400) == [True, True, False]
        assert has_seen(TrainingSpan.of(rows), market[397:], 0)
        assert marks(in_format_1(rows), market, 0, 399, 420) == [True, True, False]


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("clock", ["tz_localize", "tz_convert"])
def test_other_assets_are_marked_under_either_reading_of_an_unzoned_time(zone, clock):
    hours = pd.date_range("2020", periods=len(PRICES), freq="h", tz=zone)
    both = hours, getattr(hours, clock)(None)
    for trained, given in [both, both[::-1]]:
        span = TrainingSpan.of(Market.from_prices(PRICES.set_axis(trained))[:400])
        market = Market.from_prices(STRANGERS.set_axis(given).rename(columns=str.lower))
        assert marks(span, market, 399, 410) == [True, False]


def test_a_plain_date_of_training_lasts_its_whole_day():
    span = TrainingSpan.of(dated(PRICES)[:400])
    assert marks(span, dated(STRANGERS, span.last, freq="h"), 5, 23, 24) == [True, True, False]


def on_ticks(seed, assets):
    steps = np.random.default_rng(seed).integers(-1, 2, (2001, assets))
    return Market.from_prices(5 + abs(steps.cumsum(axis=0) % 16 - 8) / 8)


def with_flat_stretches(seed):
    relatives = synthetic.noise(2000, seed=seed).values.copy()
    relatives[np.arange(2000) % 50 < 14] = 1
    relatives[:, 0] = 1.0001234
    return Market.from_relatives(relatives)


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: synthetic.planted(2000, seed=seed),
        lambda seed: synthetic.regimes(2000, seed=seed),
        lambda seed: synthetic.kelly(2000, seed=seed),
        lambda seed: on_ticks(seed, 2),
        lambda seed: on_ticks(seed, 6),
        with_flat_stretches,
    ],
    ids=["planted", "regimes", "kelly", "2 on ticks", "6 on ticks", "flat"],
)
def test_no_false_alarm_on_later_rows_or_other_seeds(make):
    markets = [make(seed) for seed in range(4)]
    for market in markets:
        span = TrainingSpan.of(market[:1000])
        assert marks(span, market, 0, 999, 1000) == [True, True, False]
        assert not has_seen(span, Market.from_relatives(market.values[1000:]), 0)
        assert not any(has_seen(span, other, 0) for other in markets if other is not market)


def test_a_market_that_repeats_itself_has_honest_later_rows():
    market = synthetic.alternating(200)
    assert marks(TrainingSpan.of(market[:100]), market, 99, 100) == [True, False]


def test_real_markets_are_not_taken_for_each_other():
    markets = [load_market(name) for name in ("nyse-o", "nyse-n", "tse", "msci")]
    for market in markets:
        half = len(market) // 2
        span = TrainingSpan.of(market[:half])
        assert marks(span, market, half - 1, half) == [True, False]
        assert not any(has_seen(span, other, 0) for other in markets if other is not market)


@pytest.mark.parametrize("block", [1, 20])
def test_a_bootstrap_has_seen_its_source_and_nothing_later(block):
    market = load_market("msci")
    for seed in range(5):
        copy = synthetic.bootstrap(market[:700], 2000, block=block, seed=seed)
        assert marks(TrainingSpan.of(copy), market, 0, 700) == [True, False]
    assert has_seen(TrainingSpan.of(market[:700]), copy, 0)


def test_a_calm_asset_among_wild_ones_is_recognised():
    relatives = synthetic.noise(300).values ** np.array([3, 3, 3, 3, 0.002])
    other = np.column_stack([relatives[150:200, 4], synthetic.noise(50, seed=1).values[:, 0]])
    assert has_seen(
        TrainingSpan.of(Market.from_relatives(relatives)), Market.from_relatives(other), 0
    )


def test_a_long_market_is_known_by_a_few_kilobytes():
    market = load_market("us20")
    span, values = TrainingSpan.of(market[:8000]), market.values
    assert len(json.dumps(asdict(span))) < 8000
    for first in range(0, 7400, 333):
        assert has_seen(span, Market.from_relatives(values[first : first + 60, 1:]), 0)
        assert has_seen(span, Market.from_relatives(values[first : first + 450, 7:9]), 0)
    assert marks(span, Market.from_relatives(values[:, 7:9]), 7999, 8000) == [True, False]


def test_every_asset_of_a_wide_market_is_known():
    market = synthetic.noise(300, 500)
    span = TrainingSpan.of(market[:200])
    assert len(json.dumps(asdict(span))) < 20_000
    for first in range(0, 500, 71):
        pair = Market.from_relatives(market.values[:, first : first + 2])
        assert marks(span, pair, 199, 200) == [True, False]


@pytest.mark.parametrize("copy", ["same", "subset", "superset", "reordered", "renamed"])
def test_format_1_marks_what_its_digested_rows_and_names_allow(copy):
    span = in_format_1(FILE[100:400])
    assert marks(span, undated(COPIES[copy], "copy"), 0, 399, 400) == [True, True, False]
    assert marks(span, dated(COPIES[copy]), 0, 399, 400) == [True, True, False]


def test_format_1_marks_what_it_cannot_rule_out():
    span = in_format_1(FILE[:400])
    assert has_seen(span, FILE[201:203], 0)  # between two digested rows
    assert has_seen(span, undated(PRICES.round(2), "file"), 0)
    assert has_seen(in_format_1(dated(PRICES)[100:400]), undated(PRICES.iloc[:, 1:]), 350)
    assert not has_seen(span, undated(PRICES.iloc[400:], "later"), 0)
    assert not has_seen(in_format_1(synthetic.noise(400)), synthetic.noise(400, seed=1), 0)
    assert not has_seen(in_format_1(load_market("djia").resample(2)), load_market("msci"), 0)


def test_another_frequency_is_refused():
    check_frequency("mine", SPAN, FILE)
    with pytest.raises(InputError, match="mine was trained on 252 periods a year"):
        check_frequency("mine", SPAN, FILE.resample(5))


def test_stretches_are_chosen_from_a_history_of_any_length():
    for assets in (1, 5, 28, 49):
        for count in range(1, 1500):
            chosen = _spread_out(np.arange(count), 0, assets, 12)
            assert (chosen[0], chosen[-1]) == (0, count - 1)
