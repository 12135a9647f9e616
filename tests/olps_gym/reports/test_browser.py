"""The report in headless Chromium. `make test-slow` runs these."""

import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from olps_gym import compare, load_market
from olps_gym.studies import Study, run_study

pytestmark = pytest.mark.slow
DAY = "2020-03-13"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "these tests need Chromium on the PATH; .ci/run installs it"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    """Return a function that opens a folder's report offline. Its script must not fail."""
    errors, contexts = [], []

    def visit(folder, width=1200, **settings):
        size = {"width": width, "height": 850}
        contexts.append(browser.new_context(viewport=size, offline=True, **settings))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((folder / "report.html").as_uri())
        return page

    yield visit
    for context in contexts:
        context.close()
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

    (plot := page.locator("[data-kind=wealth] .plot")).hover()
    day = page.locator("[data-kind=wealth] .reading").inner_text()[3:]
    assert day != DAY
    assert readings(plot.locator(".."))["pamr"] == f"${1000 * ledger.wealth[day]:,.2f}"


def test_wealth_that_grows_tenfold_is_labelled_in_plain_dollars(visit, tmp_path):
    ranking = compare(["pamr"], "msci", test_from=0, floor=0, cost=0)
    ticks = visit(ranking.save(tmp_path, figures=False)).locator("[data-kind=wealth] .ytick")
    assert {"$1,000", "$2,000", "$5,000", "$10,000"} <= set(ticks.all_text_contents())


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
    page = visit(request.getfixturevalue(folder), 390, has_touch=True, is_mobile=True)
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
