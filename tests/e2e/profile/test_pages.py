"""The .html report and the .svg flame graph, in a real browser."""
import pathlib
import random
import re

import pytest

import pprof_wire
from browser import chromium, firefox
from harness import needs_root, truestack, wait_until
from test_report import HOSTILE, STORED, hostile_profile, save
from timed_profiles import large, save_timed, spiky

ROW = 20


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as started:
        yield started


def show(browser, *arguments, name="page.html"):
    truestack("report", *arguments, "-o", name)
    browser.open(name)


def table(browser, name="functions"):
    return browser.evaluate(f"[...document.querySelectorAll('#{name} tbody tr')]"
                            ".map(row => [...row.cells].map(cell => cell.textContent))")


def names(browser):
    return [row[-1] for row in table(browser)]


def drawn(browser, depth):
    return browser.evaluate(f"graph.rows[{depth}].map(({{box}}) => box.entity.label)")


def test_views_table_and_lines(browser):
    show(browser, STORED)
    assert [request["request"]["url"][:5] for request
            in browser.seen("Network.requestWillBeSent")] == ["file:"]
    assert table(browser)[0] == ["10 · 62.5%", "15 · 93.8%", "load (app.pl)"]
    assert table(browser, "hot-lines") == [["10 · 62.5%", "10 · 62.5%", "app.pl:4"],
                                           ["0 · 0.0%", "5 · 31.3%", "app.pl:3"]]
    assert browser.text("#legend") == "nativekernelscriptprocessincomplete"
    browser.click("#native")
    assert table(browser)[0] == ["10 · 62.5%", "15 · 93.8%", "run"]
    browser.press("2", "l")
    assert names(browser)[:2] == ["load (app.pl:4)", "load (app.pl:3)"]
    browser.press("1", "l")
    browser.click("#functions th:last-child")
    assert names(browser) == sorted(names(browser))


def test_zoom_search_and_bottom_up(browser):
    show(browser, STORED, "--view", "mixed")
    browser.click("#graph", 1300, 2.5 * ROW)
    assert drawn(browser, 2) == ["start_thread"]
    browser.press("Escape", "ArrowDown", "ArrowDown", "ArrowLeft", "ArrowUp", "ArrowUp", "ArrowUp",
                  "ArrowUp", "ArrowDown", "ArrowLeft", "Enter")
    assert drawn(browser, 1) == ["cat"] and "cat — process, 1 " in browser.text("#details")
    browser.press("Escape", "b")
    assert drawn(browser, 1) == ["load (app.pl)", "ksys_read", "memcpy"]
    assert drawn(browser, 2)[:2] == ["main", "main::__ANON__ (app.pl:30)"]
    browser.press("/", *"_read$")
    assert browser.text("#matched") == "31.3% of 16 samples matched"
    assert names(browser) == ["ksys_read"]


def test_thread_filter(browser):
    show(browser, STORED)
    browser.evaluate("const menu = document.getElementById('thread');"
                     "menu.value = [...menu.options].find(o => /worker 11/.test(o.text)).value;"
                     "menu.dispatchEvent(new Event('change'))")
    assert table(browser)[0] == ["3 · 100.0%", "3 · 100.0%", "load (app.pl)"]


def test_light_and_dark(browser):
    def brightness():
        colour = browser.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0])
    browser.call("Emulation.setEmulatedMedia",
                 features=[{"name": "prefers-color-scheme", "value": "dark"}])
    show(browser, STORED)
    assert brightness() < 50
    browser.press("t")
    assert brightness() > 200


def test_comparison(browser):
    show(browser, save("new", "p;a 30\np;b 10\n"), "--base", save("old", "p;a 10\np;b 10\np;c 5\n"))
    assert [(row[0], row[-1]) for row in table(browser)[:2]] == [("+20 · +200.0%", "a"),
                                                                 ("−5 · gone", "c")]
    assert drawn(browser, 2) == ["a", "b", "c"]


def test_hostile_names_and_an_empty_profile(browser):
    show(browser, hostile_profile(), "--title", HOSTILE[0])
    assert {HOSTILE[0], "a;b", "<!--<script>", r"\x1b[2Jwipe"} <= set(names(browser))
    assert browser.evaluate("[document.title, document.scripts.length]") == [HOSTILE[0], 2]
    show(browser, save("empty", ""))
    assert browser.text("#details") == "There are no samples."


@pytest.mark.slow
def test_a_large_profile_puts_little_on_the_page(browser):
    chance, functions = random.Random(1), [f"f{i}" for i in range(3000)]
    show(browser, save("large", "".join(f"p;{';'.join(chance.choices(functions, k=3))};g{i} 1\n"
                                        for i in range(100000))))
    browser.press("b", "b", "/", *"g9999")
    assert len(names(browser)) == 11
    browser.press("Escape")
    assert browser.evaluate("document.querySelectorAll('*').length") < 2000


def choose(browser, menu, value):
    browser.evaluate(f"byId('{menu}').value = '{value}'; "
                     f"byId('{menu}').dispatchEvent(new Event('change'))")


def test_dragging_over_a_spike_shows_it_and_compares_it_with_the_rest(browser):
    show(browser, spiky())
    assert browser.evaluate("timeline.tracks.map(track => track.name)") == [
        "All 2 threads", "worker-1 1", "worker-2 2"]
    left, width = browser.evaluate("[timeline.left, timeline.width - timeline.left]")
    browser.click("#timeline", left + 0.45 * width, 20, dragged=0.1 * width)
    assert [(row[-1], row[0].split()[-1]) for row in table(browser)[:2]] == [
        ("spike", "83.3%"), ("steady", "16.7%")]
    browser.press("c")
    assert table(browser)[0][-1] == "spike" and table(browser)[0][0].startswith("+")


def test_the_address_holds_the_view_and_back_undoes_a_step(browser):
    def state():
        return (table(browser), drawn(browser, 1), drawn(browser, 2), browser.text("#summary"),
                browser.evaluate("['where', 'group', 'search'].map(id => byId(id).value)"))

    show(browser, spiky())
    choose(browser, "group", "route")
    grouped = state()
    assert grouped[2] == ["[route=/buy]", "[route=/look]"]
    choose(browser, "where", "route=/b*")
    filtered = state()
    assert "steady" not in names(browser) and filtered[3].startswith("1,000 samples, 50.0% of")
    browser.evaluate("history.back()")
    wait_until(lambda: state() == grouped)
    browser.evaluate("history.forward()")
    wait_until(lambda: state() == filtered)
    browser.click("#graph", 10, 3.5 * ROW)
    browser.press("/", *"spi")
    last = state()
    browser.open("page.html", browser.evaluate("location.hash"))
    assert state() == last and browser.evaluate("graph.zoomed.entity.label") == "main"


def test_a_function_shows_its_callers_and_callees_by_keyboard_too(browser):
    show(browser, save("in", "p;a;b;c 5\np;x;b;d 3\np;a;b 9\n"))
    browser.click("#functions tbody tr")
    assert [[(row[-1], row[0].split()[0]) for row in table(browser, name)]
            for name in ("callers", "callees")] == [[("a", "14"), ("x", "3")],
                                                    [("c", "5"), ("d", "3")]]
    browser.press("ArrowDown", "Enter")
    assert browser.text("#function") == "c"
    assert browser.evaluate("document.querySelectorAll('#functions [tabindex=\"0\"]').length") == 1


def test_search_goes_to_a_match_and_a_change_of_view_keeps_the_zoom(browser):
    show(browser, save("in", "p;wide 999\np" + ";deep" * 99 + ";needle (a.py)_[j];leaf 1\n"))
    browser.press("/", *"needle", "Enter")
    assert browser.evaluate("document.activeElement.id") == "graph"
    assert "100.0% of the zoomed frame" in browser.text("#matched")
    assert browser.evaluate("graph.scroller.scrollTop") > 90 * ROW
    browser.press("2")
    assert browser.evaluate("graph.zoomed.entity.label") == "needle (a.py)"


def test_source_is_in_the_page_only_when_asked_for(browser):
    save("app.py", "def main():\n    return '</script>SECRET'\n")
    save("in.pb.gz", pprof_wire.encode([([("main", str(pathlib.Path("app.py").resolve()), 2)], [7],
                                         {})]))
    show(browser, "in.pb.gz")
    assert "SECRET" not in pathlib.Path("page.html").read_text()
    show(browser, "in.pb.gz", "--source")
    assert table(browser, "source")[1] == ["7 · 100.0%", "2", "    return '</script>SECRET'"]


@needs_root
def test_source_in_a_private_folder_stays_out_of_the_page():
    pathlib.Path("private").mkdir(mode=0o700)
    pathlib.Path("work").mkdir()
    save("private/app.py", "SECRET\n")
    save("in.pb.gz", pprof_wire.encode([
        ([("main", str(pathlib.Path("private/app.py").resolve()), 1)], [7], {})]))
    for folder, is_shown in ("work", False), ("private", True):
        truestack("report", "../in.pb.gz", "--source", "-o", "../page.html", cwd=folder)
        assert ("SECRET" in pathlib.Path("page.html").read_text()) == is_shown


@pytest.mark.parametrize("width", [390, 640, 800])
def test_a_narrow_window_keeps_names_and_changes_readable(browser, width):
    browser.resize(width)
    try:
        show(browser, save("new", "p;render 2815\n"), "--base", save("old", "p;render 1000\n"))
        assert browser.evaluate("document.documentElement.scrollWidth") <= width
        assert table(browser)[0][0] == "+1,815 · +181.5%"
        assert browser.evaluate("""[...byId('functions').rows[1].cells].filter((cell, i, all) =>
            i === 0 || i === all.length - 1).map(cell =>
            cell.clientWidth > 60 && cell.scrollWidth <= cell.clientWidth)""") == [True, True]
    finally:
        browser.resize(1400)


@pytest.mark.parametrize("start", [pytest.param(chromium, marks=pytest.mark.slow),
                                   pytest.param(firefox, marks=pytest.mark.wide)])
def test_a_million_samples_have_the_numbers_of_the_text_report(start, tmp_path):
    save_timed("large.pb.gz", large(100000, 1000000), 100)
    truestack("report", "large.pb.gz", "-o", "page.html")
    with start(tmp_path) as browser:
        for fragment, options in ("", []), ("#range=20-47.5&where=tid%3D3", [
                "--from", 20, "--to", 47.5, "--where", "tid=3"]):
            text = truestack("report", "large.pb.gz", "--rows", 0, *options).stdout
            text = text.replace(",", "")
            expected = {name: [own, total] for own, total, name in re.findall(
                r"^ +[\d.]+% +(\d+) +[\d.]+% +(\d+) +native +(\w+)$", text, re.M)}
            browser.open("page.html", fragment)
            shown = browser.evaluate("functionTable.rows.map(({label, self, total}) => "
                                     "[label, String(self[0]), String(total[0])])")
            assert len(expected) > 2000
            assert {name: counts for name, *counts in shown} == expected


def test_an_svg_counts_matches_that_are_too_narrow_to_draw(browser):
    show(browser, save("in", "p;wide 96700\n" + "".join(f"p;f{i};hot 1\n" for i in range(3300))),
         name="page.svg")
    browser.evaluate("window.prompt = () => 'hot'")
    browser.press("/")
    assert browser.text("#search") == "Matched 3.3%"


def test_svg_zooms_and_searches(browser):
    show(browser, STORED, name="page.svg")
    width = "document.querySelector('.kernel rect').width.baseVal.value"
    assert browser.evaluate(width) == pytest.approx(1168 * 5 / 16)
    browser.click(".kernel rect")
    assert browser.evaluate(width) == pytest.approx(1168)
    assert browser.text("#details") == "kernel: ksys_read (5 samples, 31.25%)"
    browser.evaluate("window.prompt = () => 'load|^read'")
    browser.press("Escape", "/")
    assert browser.text("#search") == "Matched 93.8%"


def test_a_tall_svg_opens_at_its_root_with_the_header_in_view(browser):
    pathlib.Path("tall.folded").write_text("app;hot 99\napp" + ";deep" * 200 + " 1\n")
    show(browser, "tall.folded", name="page.svg")

    def top(selector):
        return browser.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().y")

    wait_until(lambda: 0 <= top("#heading") < 50 and 700 < top("#frames > g") < 900)
