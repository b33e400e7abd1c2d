"""The .html report and the .svg flame graph, in a real browser."""
import pathlib
import random

import pytest

from browser import chromium
from harness import truestack, wait_until
from test_report import HOSTILE, STORED, hostile_profile, save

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
    show(browser, STORED)
    browser.click("#graph", 1300, 2.5 * ROW)
    assert drawn(browser, 2) == ["start_thread"]
    browser.press("Escape", "ArrowDown", "ArrowDown", "ArrowLeft", "ArrowUp", "ArrowUp", "ArrowUp",
                  "ArrowUp", "ArrowDown", "ArrowLeft", "Enter")
    assert drawn(browser, 1) == ["cat"] and "cat — process, 1 " in browser.text("#details")
    browser.press("Escape", "b")
    assert drawn(browser, 1) == ["load (app.pl)", "ksys_read", "memcpy"]
    assert drawn(browser, 2)[:2] == ["main", "main::__ANON__ (app.pl:30)"]
    browser.press("/", *"_read$")
    assert browser.text("#matched") == "31.3% matched" and names(browser) == ["ksys_read"]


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


def test_a_large_profile_puts_little_on_the_page(browser):
    chance, functions = random.Random(1), [f"f{i}" for i in range(3000)]
    show(browser, save("large", "".join(f"p;{';'.join(chance.choices(functions, k=3))};g{i} 1\n"
                                        for i in range(100000))))
    browser.press("b", "b", "/", *"g9999")
    assert len(names(browser)) == 11
    browser.press("Escape")
    assert browser.evaluate("document.querySelectorAll('*').length") < 2000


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
