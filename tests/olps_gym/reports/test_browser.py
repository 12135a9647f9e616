"""The report in headless Chromium. `make test-slow` runs these."""

import shutil
import time
from dataclasses import replace
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from olps_gym import Market, compare, load_market
from olps_gym.reports import page as report
from olps_gym.studies import Study, run_study
from olps_gym.suite import tasks
from olps_gym.suite.card import Card
from olps_gym.suite.card import load as load_card
from olps_gym.suite.runs import Run

pytestmark = pytest.mark.slow
DAY = "2020-03-13"
PHONE = {"has_touch": True, "is_mobile": True}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on the PATH; .ci/run installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="module")
def errors():
    return []


@pytest.fixture(scope="module")
def load(browser, errors):
    """Return a function that opens a folder's report offline; up to 390 pixels, on a phone."""

    @cache
    def load(folder, width):
        size = {"width": width, "height": 850}
        device = PHONE if width <= 390 else {}
        page = browser.new_page(viewport=size, offline=True, timezone_id="Asia/Tokyo", **device)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((folder / "report.html").as_uri())
        return page

    return load


@pytest.fixture
def visit(load, errors):
    """Like `load`, but put a page that an earlier test used back as it was. No script may fail."""

    def visit(folder, width=1200):
        loaded = load.cache_info().hits
        page = load(folder, width)
        if load.cache_info().hits > loaded:
            page.emulate_media(media="screen")
            page.set_viewport_size({"width": width, "height": 850})
            page.mouse.move(0, 0)
            page.evaluate("history.replaceState(null, '', '#'); hidden.clear(); show()")
        return page

    errors.clear()
    yield visit
    assert errors == []


@pytest.fixture(scope="module")
def thirty(tmp_path_factory):
    agents = [f"olmar(window={window})" for window in range(2, 31)] + ["pamr"]
    ranking = compare(agents, load_market("us20")["2019":], test_from="2020")
    return ranking.save(tmp_path_factory.mktemp("thirty"), figures=False)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    agents, folder = ["pamr", "olmar", "tco-1"], tmp_path_factory.mktemp("study")
    settings = {"costs": [0, 0.005], "walk_forward": {"test": 100}, "figures": False}
    run_study(Study(markets=["djia"], agents=agents, **settings), folder, jobs=1)
    return folder


@pytest.fixture(scope="module")
def shorts(short_books, tmp_path_factory):
    return short_books.save(tmp_path_factory.mktemp("shorts"), figures=False)


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    """Wealth spans under two powers of ten, some edges vanish with impact, and one agent learns."""
    ranking = compare(["pamr", "buy-and-hold", "tco-1"], "tech5", test_from="2005", floor=0)
    pamr, held, tco = ranking.agents
    learned = replace(tco.results[0], curves=[((5, 0.1), (10, 0.3))])
    ranking = replace(ranking, agents=[pamr, held, replace(tco, seeds={0: [learned]})])
    return ranking.save(tmp_path_factory.mktemp("varied"), figures=False)


def chart(page, kind):
    return page.locator(f"section:visible [data-kind={kind}]")


def axis_range(figure, axis):
    return figure.locator(".plot").evaluate(f"plot => plot.layout.{axis}axis.range")


def drawn(figure):
    return figure.locator(".plot").evaluate("plot => plot.data")


def point(figure, across, down=0.5):
    """Return the place on the screen that is so far across and down a chart's axes."""
    figure.locator(".plot").scroll_into_view_if_needed()
    box = figure.locator(".nsewdrag").bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def money_labels(figure):
    """Return the labels of the y axis, after checking that no two touch or read the same."""
    ticks = figure.locator(".ytick text")
    boxes = sorted(
        (box["y"], box["height"]) for box in (each.bounding_box() for each in ticks.all())
    )
    assert all(top + height <= below for (top, height), (below, _) in pairwise(boxes))
    labels = ticks.all_text_contents()
    assert len(set(labels)) == len(labels) >= 2
    return labels


def readings(figure):
    keys = figure.locator(".keys button:visible").all()
    return {key.locator("span").inner_text(): key.locator("output").inner_text() for key in keys}


def looks(page):
    lines = page.locator("section:visible [data-kind=wealth] .js-plotly-plot").evaluate(
        "e => e.data"
    )
    return {line["name"]: (line["line"]["color"], line["line"]["dash"]) for line in lines}


def test_a_day_shows_every_agents_value_as_in_its_ledger(visit, thirty):
    page = visit(thirty)
    ledger = pd.read_csv(thirty / "ledgers/pamr.csv", index_col="return_date")
    shown = {}
    for kind in ("wealth", "drawdown"):
        (figure := page.locator(f"[data-kind={kind}]")).locator(".at").fill(DAY)
        assert figure.locator(".reading").inner_text() == f"On {DAY}"
        shown[kind] = readings(figure)
    assert len(shown["wealth"]) == 31
    assert shown["wealth"]["pamr"] == f"${1000 * ledger.wealth[DAY]:,.2f}"
    peak = max(ledger.wealth[:DAY].max(), 1)
    assert shown["drawdown"]["pamr"] == f"{ledger.wealth[DAY] / peak - 1:.2%}"

    page.locator("[data-kind=wealth] .at").clear()
    (plot := page.locator("[data-kind=wealth] .plot")).hover()
    day = page.locator("[data-kind=wealth] .reading").inner_text()[3:]
    assert day != DAY
    assert readings(plot.locator(".."))["pamr"] == f"${1000 * ledger.wealth[day]:,.2f}"


@pytest.mark.parametrize("width", [1200, 390])
def test_wealth_is_labelled_at_1_2_and_5_and_at_any_zoom(visit, varied, width):
    figure = chart(visit(varied, width), "wealth")
    assert money_labels(figure) == ["$500", "$1,000", "$2,000", "$5,000"]
    zooms = {
        (1000.1, 1000.7): "$1,000.40",
        (2100, 4900): "$3,000",
        (1010, 9990): "$8,000",
        (0.11, 99): "$0.50",
        (1.1e8, 1.9e8): "$140m",
        (1e3, 1e14): "$10bn",
        (1e-30, 1e200): "$1×10⁻²⁹",
    }
    for ends, label in zooms.items():
        zoom = "(plot, range) => Plotly.relayout(plot, {'yaxis.range': range}).then(() => {})"
        figure.locator(".plot").evaluate(zoom, np.log10(ends).tolist())
        assert label in money_labels(figure)


def test_large_amounts_and_times_of_day_are_read_plainly(visit, tmp_path):
    hours = pd.date_range("2020-03-12 20:00", periods=8, freq="h", tz="America/New_York")
    relatives = [182_298, 2.5e9 / 182_298, 1.6e6, 2.5e-5, 1e-5, 1e-5, 1e-5]
    market = Market.from_relatives(pd.DataFrame({"A": relatives, "B": relatives}, hours[1:]))
    ranking = compare(["equal-weight"], market, test_from=0, cost=0)
    figure = chart(visit(ranking.save(tmp_path, figures=False)), "wealth")
    amounts = {"12T21:00": "$182.298m", "12T22:30": "$2.5tn", "12T23:00": "$4×10¹⁸"}
    for moment, amount in (amounts | {"13T03:00": "$0.10"}).items():
        figure.locator(".at").fill(f"2020-03-{moment}")
        assert readings(figure) == {"equal-weight": amount}


def stacked(figure):
    """Return the height of the drawn stack above and below zero, at each step."""
    traces = drawn(figure)
    return [
        np.sum([trace["y"] for trace in traces if trace.get("stackgroup") == side], axis=0)
        for side in ("long", "short")
    ]


def weights_in(figure):
    return {name: float(text[:-1]) / 100 for name, text in readings(figure).items()}


def test_a_short_book_of_many_assets_is_drawn_as_short_as_it_is(visit, shorts):
    long, short = stacked(chart(visit(shorts), "allocation"))
    assert (long, short) == (pytest.approx([2] * 21), pytest.approx([-1] * 21))


def test_a_large_page_shows_the_mean_weights_of_blocks(visit, short_books, tmp_path, monkeypatch):
    monkeypatch.setitem(report._MOST_VALUES, "allocation", 1)
    monkeypatch.setattr(report, "_LEAST_CLOSES", 7)
    figure = chart(visit(short_books.save(tmp_path, figures=False)), "allocation")
    figure.locator("select").select_option(label="What one held")
    assert "the mean of a block of 3 periods" in figure.locator("figcaption").inner_text()
    long, short = stacked(figure)
    assert (long, short) == (pytest.approx([2] * 8), pytest.approx([-1] * 8))
    weights = short_books.results["one"][0].weights
    blocks = {
        "2020-01-28": (weights[3:6], "from 2020-01-24 to 2020-02-14"),
        "2020-05-22": (weights[18:], "from 2020-05-08 to 2020-05-22"),
    }
    for day, (block, span) in blocks.items():
        figure.locator(".at").fill(day)
        assert f"the mean of the block {span}" in figure.locator(".reading").inner_text()
        assert weights_in(figure) == pytest.approx(block.mean().to_dict(), abs=5e-5)


def test_a_date_inside_a_period_shows_that_periods_holdings(visit, shorts, short_books):
    figure = chart(page := visit(shorts), "allocation")
    figure.locator("select").select_option(label="What one held")
    weights = short_books.results["one"][0].weights
    ends = {"2020-01-06": "2020-01-10", "2020-03-09": DAY, DAY: DAY, "2020-03-14": "2020-03-20"}
    for day, end in ends.items():
        figure.locator(".at").fill(day)
        assert weights_in(figure) == pytest.approx(weights.loc[end].to_dict(), abs=5e-5)
    figure.locator(".at").clear()
    for row, share in ((0, 0.2), (7, 0.2), (8, 0.8)):
        page.mouse.move(*point(figure, (row + share) / 20))
        expect(figure.locator(".at")).to_have_value(f"{weights.index[row]:%Y-%m-%d}")
        assert weights_in(figure) == pytest.approx(weights.iloc[row].to_dict(), abs=5e-5)


def test_the_date_box_and_the_values_always_agree(visit, shorts, short_books):
    figure = chart(page := visit(shorts), "allocation")
    figure.locator(".at").fill("2020-03-11")
    for name in ("one", "other"):
        figure.locator("select").select_option(label=f"What {name} held")
        assert figure.locator(".at").input_value() == "2020-03-11"
        held = short_books.results[name][0].weights.loc[DAY]
        assert weights_in(figure) == pytest.approx(held.to_dict(), abs=5e-5)

    figure, wealth = chart(page, "wealth"), 1000 * short_books.results["one"][0].wealth
    box, reading = figure.locator(".at"), figure.locator(".reading")
    assert box.input_value() == "2020-05-22"
    box.fill("2020-03-21")
    assert reading.inner_text() == "On 2020-03-21, as of 2020-03-20"
    page.mouse.click(*point(figure, 0.5))
    expect(box).to_have_value(DAY)
    assert readings(figure)["one"] == f"${wealth[DAY]:,.2f}"
    for outside in ("2019-12-31", "2020-05-23", ""):
        box.fill(outside)
        assert reading.inner_text() == "Choose a date from 2020-01-03 to 2020-05-22"
        assert set(readings(figure).values()) == {"–"}


def test_each_chart_fits_an_agent_that_is_shown_alone(visit, varied):
    page = visit(varied)
    for name in ("buy-and-hold", "pamr"):
        chart(page, "wealth").locator(".keys").get_by_text(name).dblclick()
        assert [line["name"] for line in drawn(chart(page, "learning"))] == ["tco-1"]
        for kind in ("drawdown", "survives"):
            (line,), (low, high) = drawn(chart(page, kind)), axis_range(chart(page, kind), "y")
            assert low < min(line["y"]) < max(line["y"]) < high
            assert np.ptp(line["y"]) > 0.8 * (high - low)


def test_a_zoom_outlasts_a_choice_of_agents_and_is_saved(visit, varied):
    figure = chart(page := visit(varied), "wealth")
    whole = axis_range(figure, "x")
    page.mouse.move(*point(figure, 0.4, 0.1))
    page.mouse.down()
    page.mouse.move(*point(figure, 0.7, 0.4), steps=3)
    page.mouse.up()
    expect(figure.locator(".xaxislayer-above")).not_to_contain_text("2006")
    first, last = axis_range(figure, "x")
    figure.locator(".keys").get_by_text("pamr").dblclick()
    assert axis_range(figure, "x") == [first, last]
    (line,), (low, high) = drawn(figure), axis_range(figure, "y")
    logs = np.log10(pd.Series(line["y"], line["x"])[first:last])
    assert low < logs.min() < logs.max() < high < low + 1.25 * np.ptp(logs)

    with page.expect_download() as download:
        figure.locator("[data-format=svg]").click()
    picture = download.value.path().read_text(encoding="utf-8")
    assert "2009<" in picture
    assert "2006<" not in picture
    page.mouse.dblclick(*point(figure, 0.5), delay=30)
    expect(figure.locator(".xaxislayer-above")).to_contain_text("2006")
    assert axis_range(figure, "x") == whole


def test_on_a_phone_a_tap_covers_nothing_and_keys_say_that_they_can_be_tapped(visit, varied):
    figure = chart(page := visit(varied, 390), "wealth")
    page.touchscreen.tap(*point(figure, 0.45))
    expect(figure.locator(".reading")).to_contain_text("On 2008")
    assert figure.locator(".hoverlayer text").count() == 0
    expect(figure.get_by_text("tap its key")).to_be_visible()
    figure.locator(".keys").get_by_text("pamr").tap()
    assert looks(page).keys() == {"buy-and-hold", "tco-1", "equal-weight"}
    key = figure.locator(".keys").get_by_text("tco-1").bounding_box()
    finger = [{"x": key["x"] + 5, "y": key["y"] + 5}]
    touch, now = page.context.new_cdp_session(page), time.time()
    for step, (kind, points) in enumerate([("touchStart", finger), ("touchEnd", [])] * 2):
        event = {"type": kind, "touchPoints": points, "timestamp": now + 0.05 * step}
        touch.send("Input.dispatchTouchEvent", event)
    expect(figure.locator("[aria-pressed=true] span")).to_have_text(["tco-1"])


def test_a_benchmark_that_is_not_an_agent_has_a_row_and_a_ledger(visit, varied):
    page = visit(varied)
    ledger = page.get_by_role("link", name="equal-weight").get_attribute("href")
    wealth = 1000 * pd.read_csv(varied / ledger).wealth.iloc[-1]
    row = page.locator("table").first.locator("tr").last.locator("td").all_inner_texts()
    assert row[:3] == ["–", "equal-weight", f"${wealth:,.0f}"]


def test_holdings_have_dates_names_and_weights(visit, thirty):
    figure = visit(thirty).locator("[data-kind=allocation]")
    figure.locator("select").select_option(label="What pamr held")
    figure.locator(".at").fill(DAY)
    day = figure.locator(".reading").inner_text().split()[1]
    ledger = pd.read_csv(thirty / "ledgers/pamr.csv", index_col="return_date")
    weights = ledger.loc[day].filter(like="weight:")
    assert readings(figure) == {name[7:]: f"{weight:.2%}" for name, weight in weights.items()}


def test_any_two_of_thirty_agents_can_be_followed(visit, thirty):
    page = visit(thirty)
    assert len(set(looks(page).values())) == 31
    keys = page.locator("[data-kind=wealth] .keys")
    keys.get_by_text("pamr").dblclick()
    keys.get_by_text("olmar(window=7)").click()
    assert looks(page).keys() == {"pamr", "olmar(window=7)"}


@pytest.mark.parametrize("suffix", ["svg", "png"])
def test_a_chart_is_saved_with_its_title_and_axes(visit, study, suffix):
    page = visit(study)
    with page.expect_download() as download:
        page.locator(f"section:visible [data-kind=wealth] [data-format={suffix}]").click()
    content = download.value.path().read_bytes()
    words = b"Wealth from $1,000", b"Period", b"log scale", b"floor", b"tco-1"
    assert content[1:4] == b"PNG" if suffix == "png" else all(word in content for word in words)


def test_a_study_opens_with_its_answer_and_agents_keep_their_colours(visit, study):
    page = visit(study)
    assert "best mean rank" in page.locator(".verdict").first.inner_text()
    assert page.locator(".overview th").all_inner_texts()[2:] == ["djia at 0%", "djia at 0.5%"]
    assert (
        "djia: no dates, taken as 252 a year." in page.locator("body > .small").first.inner_text()
    )
    free = looks(page)
    page.get_by_role("link", name="djia at 0.5%").click()
    page.wait_for_selector("#ranking-2 .js-plotly-plot")
    assert (looks(page), list(looks(page)) == list(free)) == (free, False)
    assert "3, from period 454" in page.locator("section:visible [data-kind=ranks]").inner_text()
    links = page.locator("a:not(nav a)").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert len(links) > 10
    assert all((study / link).exists() for link in links)


@pytest.mark.parametrize("folder", ["thirty", "study"])
def test_on_a_phone_no_value_is_cut_and_a_swipe_scrolls(visit, request, folder):
    page = visit(request.getfixturevalue(folder), 390)
    rights = "all => all.map(each => each.getBoundingClientRect().right)"
    assert max(page.locator("td, output, .main-svg").evaluate_all(rights)) <= 390
    plot = page.locator("section:visible [data-kind=wealth] .plot")
    plot.scroll_into_view_if_needed()
    box, before = plot.bounding_box(), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for step in range(9):
        kind = {0: "touchStart", 8: "touchEnd"}.get(step, "touchMove")
        points = [{"x": 200, "y": box["y"] + 150 - 15 * step}] * (step < 8)
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.wait_for_function(f"scrollY > {before + 50}")
    last = (reading := plot.locator("..").locator(".reading")).inner_text()
    plot.tap()
    expect(reading).not_to_have_text(last)


def test_printed_charts_fit_a4_with_their_keys(visit, thirty):
    page = visit(thirty)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 718, "height": 1047})  # within margins of a centimetre
    rights = "all => all.map(each => each.getBoundingClientRect().right)"
    assert max(page.locator("table, .main-svg, .keys button").evaluate_all(rights)) <= 718
    assert page.locator("[data-kind=wealth] .keys svg:visible").count() == 31


def test_a_printed_study_has_every_rankings_tables(visit, study):
    page = visit(study)
    assert page.locator("section:visible").count() == 1
    page.emulate_media(media="print")
    assert page.locator("section:visible").count() == 2


def test_names_stay_text(visit, marked_up, markup, tmp_path):
    page = visit(marked_up.save(tmp_path, figures=False))
    page.locator("[data-kind=wealth] .plot").hover()
    assert markup in readings(page.locator("[data-kind=wealth]"))
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("width", [1200, 390])
def test_a_cards_page_reads_its_curves_and_keeps_names_as_text(visit, markup, tmp_path, width):
    fixed = {"suite": "core-v1", "error": 0.01, "budget": 5000, "seconds": 1, "test_seconds": 1}
    runs = [
        Run(agent=name, task=task, seed=seed, score=score, steps=4000, curve=curve, **fixed)
        for name, level in ((markup, 0.6), ("plain", 0.2))
        for task, gain in (("signal", 0), ("memory", 0.1))
        for seed in (0, 1)
        for score in [level + gain + 0.1 * seed]
        for curve in [((1000 + seed, 0), (4000, score))]
    ]
    page = visit(Card(runs).save(tmp_path, figures=False), width)
    assert page.locator("img, td b").count() == 0
    assert markup in page.locator("td.name").first.inner_text()
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    learning = chart(page, "learning")
    expect(learning.locator("output")).to_have_text(["0.650", "0.250"])
    learning.locator("select").select_option("Learning on memory")
    expect(learning.locator("output")).to_have_text(["0.750", "0.350"])
    expect(learning.locator(".reading")).to_have_text("Environment steps: 4,000")
    learning.locator(".keys button", has_text="plain").dblclick()
    assert [line["name"] for line in drawn(chart(page, "profile")) if "name" in line] == ["plain"]


@pytest.fixture(scope="module")
def full_card(tmp_path_factory):
    entries = Path(__file__).parents[3] / "leaderboard" / "core-v1"
    card = Card.joined(
        load_card(entries / f"{name}.json") for name in ("ppo", "bayes-kelly", "pamr")
    )
    return card.save(tmp_path_factory.mktemp("card"), figures=False)


def task_cell(page, agent, task):
    row = page.locator("table.heat").first.locator("tr", has=page.get_by_text(agent, exact=True))
    return row.locator(f"[data-heading={task}]")


def test_every_score_of_a_full_card_is_visible_on_a_small_phone(visit, full_card):
    page = visit(full_card, 360)
    cells = page.locator("table.heat").first.locator("td")
    assert cells.count() == 3 * 12
    assert cells.evaluate_all(
        "all => all.every(td => td.getBoundingClientRect().right <= 360"
        " && td.scrollWidth <= td.clientWidth)"
    )
    assert task_cell(page, "bayes-kelly", "tails").inner_text() == "-6.66"
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(("width", "scrolls"), [(780, True), (1200, False)])
def test_a_table_that_is_wider_than_the_page_says_so(visit, full_card, width, scrolls):
    page = visit(full_card, width)
    hint = page.get_by_text("Scroll the table sideways").first
    expect(hint).to_be_visible(visible=scrolls)
    table = page.locator(".scroll").first
    assert table.evaluate("table => table.scrollWidth > table.clientWidth") == scrolls


@pytest.mark.parametrize("width", [1200, 360])
def test_a_card_opens_with_its_verdict_and_its_tasks_and_losses_stand_out(visit, full_card, width):
    page = visit(full_card, width)
    verdict = page.locator(".verdict").inner_text()
    assert verdict.startswith("ppo scores 0.60, and bayes-kelly is next with 0.39.")
    assert "-17.64, of pamr on two-speeds" in verdict
    for part in (".verdict", "p:has-text('Each task is')", ".tasks dd"):
        expect(page.locator(part).first).to_be_in_viewport()
    described = [f"{task.asks_for}. {task.about}" for task in tasks()]
    assert page.locator(".tasks dd").all_inner_texts() == described

    def colour(agent, task):
        rgb = task_cell(page, agent, task).evaluate("td => getComputedStyle(td).backgroundColor")
        return [*map(int, rgb[4:-1].split(","))]

    deep, slight = colour("bayes-kelly", "tails"), colour("pamr", "tails")
    assert deep[0] > 3 * deep[2] and slight[0] > slight[2] > deep[2] + 100
    assert colour("pamr", "scarce")[0] < colour("pamr", "scarce")[2]


def test_a_neutral_book_shows_its_totals_and_an_asset_keeps_its_colour(
    visit, neutral_books, tmp_path
):
    figure, colours = chart(visit(neutral_books.save(tmp_path, figures=False)), "allocation"), []
    for name, gross in (("one", 0.8), ("other", 0.4)):
        figure.locator("select").select_option(label=f"What {name} held")
        long, short = stacked(figure)
        assert (long, short) == (pytest.approx([gross] * 41), pytest.approx([-gross] * 41))
        totals = figure.locator(".totals output").all_inner_texts()
        assert totals == [f"{gross:.2%}", f"{-gross:.2%}", "0.00%"]
        colours.append({t["name"]: t["fillcolor"] for t in drawn(figure) if "fillcolor" in t})
    assert colours[0] == colours[1] and "cash" not in colours[0]


@pytest.mark.parametrize("kind", ["wealth", "allocation"])
def test_a_typed_date_stays_and_is_marked_until_the_box_is_cleared(visit, shorts, kind):
    figure = chart(page := visit(shorts), kind)
    (box := figure.locator(".at")).fill("2020-02-07")
    typed = readings(figure)
    page.mouse.move(*point(figure, 0.2))
    page.mouse.move(*point(figure, 0.49), steps=5)
    expect(figure.locator(".hoverlayer > *").first).to_be_attached()
    assert (box.input_value(), readings(figure)) == ("2020-02-07", typed)
    (mark,) = figure.locator(".plot").evaluate("plot => plot.layout.shapes")
    assert mark["x0"].startswith("2020-02-07") and mark["x0"] == mark["x1"]
    box.clear()
    expect(figure.locator(".shapelayer path")).to_have_count(0)
    page.mouse.move(*point(figure, 0.99), steps=2)
    expect(box).to_have_value("2020-05-22")


def test_a_key_hides_its_line_after_the_last_one_was_hidden(visit, varied):
    keys = chart(page := visit(varied), "wealth").locator(".keys")
    names = set(looks(page))
    for name in names:
        keys.get_by_text(name).click()
    assert set(looks(page)) == names
    keys.get_by_text("pamr").click()
    assert set(looks(page)) == names - {"pamr"}
    for expected in ({"tco-1"}, names):
        keys.get_by_text("tco-1").dblclick()
        assert set(looks(page)) == expected


def test_a_failed_agent_and_too_few_seeds_are_said_on_the_page(visit, two_seeds, tmp_path):
    text = visit(two_seeds.save(tmp_path, figures=False)).locator("section").inner_text()
    assert "2 seeds are too few to judge uneven" in text and "left out: broken" in text
