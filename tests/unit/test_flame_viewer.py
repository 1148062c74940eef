"""The SVG's script, in Chromium."""

import subprocess

import pytest

from browser import start_browser
from flames import HOSTILE, INLINED, KERNEL, SCRIPT, Frame, Stack, write
from machines import BUILD, TESTS, eventually

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys

STACKS = [
    Stack("app", ["main", Frame("parse", "/bin/app", "p.c", 12), "alloc"], 300),
    Stack("app", ["main", Frame("parse", "/bin/app", "p.c", 20), Frame("parse", flags=INLINED)],
          100),
    Stack("app", ["main", "render", Frame("fault", "[kernel]", flags=KERNEL)], 400),
    Stack("app", ["main", "render", "alloc"], 100),
    Stack("app", [Frame("run", flags=SCRIPT)], 100, cut=True),
]


class Page:
    def __init__(self, browser, path):
        self.browser, self.path = browser, path

    def show(self, stacks, **options):
        write(self.path, stacks, **options)
        self.browser.get(self.path.as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def text(self, selector):
        return " ".join(self.find(selector).text.split())

    def boxes(self, selector=".box"):
        """Names, and widths on the screen as a percentage of the graph's."""
        return [tuple(box) for box in self.browser.execute_script("""
            const width = element => element.getBoundingClientRect().width;
            return [...document.querySelectorAll(arguments[0])].map(box =>
                [box.textContent, Math.round(100 * width(box) / width(box.parentNode))]);
            """, selector)]

    def box(self, name):
        return self.browser.execute_script("""
            return [...document.querySelectorAll(".box")].find(
                box => box.textContent === arguments[0])""", name)

    def point_at(self, element):
        webdriver.ActionChains(self.browser, duration=0).move_to_element(element).perform()
        return self.tip()

    def tip(self):
        return self.browser.execute_script("""
            const tip = document.getElementById("tip");
            return tip.hidden ? [] : [...tip.children].map(line => line.lastChild.data)""")

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def search(self, text):
        self.press(Keys.ESCAPE, "/", text)
        return self.text("#matched")


@pytest.fixture(scope="module")
def browser():
    with start_browser() as started:
        yield started


@pytest.fixture
def page(browser, tmp_path):
    yield Page(browser, tmp_path / "f.svg")
    assert browser.get_log("browser") == []


def test_zoom_and_reset(page):
    page.show(STACKS)
    whole = [("all", 100), ("app", 100), ("[cut]", 10), ("main", 90), ("run", 10), ("parse", 40),
             ("render", 50), ("alloc", 30), ("parse", 10), ("alloc", 10), ("fault", 40)]
    assert page.boxes() == whole
    assert page.text("footer").startswith(
        "app other modules paler: inlined kernel script callers missing thread narrow frames")
    page.box("render").click()
    assert page.boxes(".caller") == [("all", 100), ("app", 100), ("main", 100)]
    assert page.boxes(".box:not(.caller)") == [("render", 100), ("alloc", 20), ("fault", 80)]
    assert page.point_at(page.box("fault")) == [
        "fault", "400 samples, 40.00% of all, 80.00% of the view", "400 samples, 40.00% of all",
        "[kernel]", "kernel"]
    page.find("#reset").click()
    assert page.boxes() == whole


@pytest.mark.parametrize("unit, weight", [("nanoseconds", "4.00 ms (4,000,000 ns)"),
                                          ("bytes", "3.81 MiB (4,000,000 bytes)")])
def test_tooltips_give_the_unit_and_the_heaviest_line(page, unit, weight):
    page.show([stack._replace(weight=stack.weight * 10000) for stack in STACKS], unit=unit)
    assert page.point_at(page.box("parse")) == [
        "parse", f"{weight}, 40.00% of all", "p.c:12 (75.00% of this frame)", "/bin/app", "user"]


def test_search_counts_each_stack_once(page):
    page.show(STACKS)
    assert page.search("^(parse|alloc)$") == "Matched 500 samples: 50.00% of all"
    assert page.boxes(".match") == [("parse", 40), ("alloc", 30), ("parse", 10), ("alloc", 10)]
    page.box("render").click()
    assert page.text("#matched") == "Matched 500 samples: 50.00% of all, 20.00% of the view"
    assert page.search("Main") == "No match"
    assert page.search("[cut") == "Matched 100 samples: 10.00% of all (as plain text)"
    page.press(Keys.ESCAPE)
    assert page.boxes(".match") == [] and page.text("#matched") == ""


def test_a_name_with_brackets_is_searched_for_as_it_is(page):
    page.show([Stack("cc", ["main", Frame("", "/bin/cc1plus")], 95),
               Stack("cc", ["main", "operator()"], 3), Stack("cc", ["main", "operator+"], 2)])
    for text, weight in ("[cc1plus]", 95), ("operator()", 3), ("operator+", 2):
        assert page.search(text) == f"Matched {weight} samples: {weight}.00% of all (as plain text)"
    assert page.search("[libc.so.6]") == "No match (as plain text)"
    assert page.search("operator[(+]") == "Matched 5 samples: 5.00% of all"


def test_a_search_for_a_line_has_the_weight_of_that_line(page):
    def at(line, name="parse", file="/src/p.c"):
        return Frame(name, "/bin/app", file, line)

    page.show([Stack("app", ["main", at(20)], 10), Stack("app", ["main", at(12), "alloc"], 40),
               Stack("app", ["main", at(120)], 5), Stack("app", ["other", at(20)], 15),
               Stack("app", [at(12, "start", "/src/app.c")], 20),
               Stack("app", [at(7, "walk"), at(7, "walk")], 6), Stack("app", [at(8, "walk")], 4)])
    assert page.search("p.c:12") == "Matched 40 samples: 40.00% of all"
    assert page.boxes(".match") == [("parse", 55)]
    assert page.search("/src/p.c:20") == "Matched 25 samples: 25.00% of all"
    assert page.boxes(".match") == [("parse", 55), ("parse", 15)]
    page.press(Keys.ENTER)
    assert page.boxes(".caller")[-1] == ("other", 100)
    assert page.search("p.c:7") == "Matched at least 6 samples: 6.00% of all"
    assert page.search("p.c:1") == "No match"


def test_the_keyboard_alone(page):
    page.show(STACKS)
    page.press(Keys.DOWN * 4)
    assert page.boxes(".selected") == [("render", 50)] and page.tip()[0] == "render"
    page.press(Keys.LEFT, Keys.ENTER, Keys.DOWN)
    assert page.boxes(".selected") == [("alloc", 75)]
    page.press(Keys.BACKSPACE, Keys.UP, Keys.RIGHT)
    assert page.boxes(".selected") == [("render", 56)]
    page.press(Keys.ESCAPE)
    assert page.boxes(".caller, .selected") == []


def test_names_stay_text(page):
    title = "</title><script>document.title = 'ran'</script>"
    page.show([Stack("app", [Frame(name, name, name)]) for name in HOSTILE], title=title)
    shown = sorted(name[:1000] + "…" * (len(name) > 1000) for name in HOSTILE.values())
    assert sorted(name for name, _ in page.boxes()[2:]) == shown
    markup = "<img src=x onerror='throw 1'/>"
    assert page.point_at(page.box(markup))[3:5] == [markup, markup]
    assert page.browser.title == page.text("h1")
    assert page.browser.title.endswith(f"others: samples of {title}")
    assert page.search("end of a long name").startswith("Matched 1 sample:")


def test_the_graph_follows_the_window(page):
    page.show(STACKS)
    size = page.browser.get_window_size()

    def drawn_width():
        return page.browser.execute_script("return document.querySelector('.box').offsetWidth")

    page.browser.set_window_size(700, size["height"])
    try:
        eventually(lambda: 640 < drawn_width() < 700)
    finally:
        page.browser.set_window_size(**size)
    eventually(lambda: drawn_width() > size["width"] - 60)


def test_the_end_of_a_deep_stack_is_reached(page):
    page.show([Stack("app", [f"f{depth}" for depth in range(2000)])])
    assert len(page.boxes()) < 200
    page.press("/", "f1999", Keys.ENTER)
    assert page.point_at(page.box("f1999"))[0] == "f1999"


def test_each_of_very_many_stacks_is_reached(page):
    page.show([Stack("app", ["heavy"], 10**12),
               *(Stack("app", [f"tiny{number:05}"]) for number in range(100000))])
    assert page.text("#summary").startswith("1,000,000,100,000 samples in 1.000 s")
    assert page.point_at(page.find(".merged.box")) == [
        "100,000 narrow frames", "100,000 samples, <0.01% of all", "tiny00000", "tiny99999"]
    for _ in range(4):
        assert len(page.boxes()) < 500
        page.find(".caller + .box:not(.caller), .merged.box").click()
    assert ("tiny00000", 100) in page.boxes()
    assert page.search("tiny5.*7$") == "Matched 1,000 samples: <0.01% of all"
    assert len(page.boxes(".merged.match")) == 1


def test_a_differential_graph_shows_both_sides(page, tmp_path):
    heap, new = [BUILD / "memprof", "heap", "--leaks", "-o", "/dev/null"], tmp_path / "new.heap"
    subprocess.check_call([*heap, "--save", new, "--", BUILD / "workloads/heaps",
                           "mallocs", "6000"])
    subprocess.check_call([*heap, "--load", new, "--compare", TESTS / "stored/1/mallocs.heap",
                           "--flame-graph", page.path])
    page.browser.get(page.path.as_uri())
    assert page.text("#summary").startswith("+1,000 bytes (+20.0%), from 5,000 to 6,000.")
    assert page.point_at(page.box("leak_here+1,000 bytes, +20.0%"))[:4] == [
        "leak_here", "+1,000 bytes, +20.0%", "4.88 KiB (5,000 bytes)", "5.86 KiB (6,000 bytes)"]
    assert page.search("mallocs") == "Matched: +1,000 bytes, +20.0%"
