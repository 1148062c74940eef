"""The pointer, the keys and the settings."""

import re

import pytest

from ge_simulator import Simulator
from pages import number

GE = Simulator().run(120, notes_truth=True).run(60)


@pytest.fixture
def pools(page):
    return page.show_log(GE.text())


def range_ms(page):
    return [float(time) for time in re.findall(r"([\d.]+) ms", page.text("#range"))]


def moment_ms(page):
    return float(re.fullmatch(r"Blocks at ([\d.]+) ms", page.text("#blocks h2"))[1])


def found(page):
    return number(page.text("#found").split()[0])


def test_charts_share_their_scales_and_zoom_together(pools):
    def are_alike():
        times, sizes = map(pools.axes, "xy")
        return (times == [times[0]] * 4 and sizes[1:] == [sizes[1]] * 3 and sizes[0] != sizes[1]
                and times[0] and sizes[1])

    (_, end), whole = range_ms(pools), pools.axes("x")
    assert are_alike() and end == pytest.approx(0.007 * len(GE.lines), abs=0.02)
    assert range_ms(pools.drag(0.25, 0.5, chart=2)) == pytest.approx([end / 4, end / 2], rel=0.02)
    assert are_alike() and pools.axes("x") != whole
    pools.point(0.25, 1, pools.point(0.75, 1).key_down(pools.keys.SHIFT).click_and_hold()) \
        .release().key_up(pools.keys.SHIFT).perform()
    assert range_ms(pools) == pytest.approx([end * 3 / 8, end * 5 / 8], rel=0.02)
    assert pools.click("#reset").axes("x") == whole
    pools.run("""document.querySelector(".area").dispatchEvent(
        new WheelEvent("wheel", {ctrlKey: true, deltaY: -200}))""")
    assert range_ms(pools) == pytest.approx([0, end / 2], rel=0.02)
    pools.double_click()
    assert pools.axes("x") == whole and pools.text("#blocks h2") == "All blocks"
    pools.choose("[aria-label=Run]", "Run 2")
    start = max(index for index, line in enumerate(GE.lines) if "Start model" in line)
    assert range_ms(pools) == pytest.approx([0.007 * start, end], abs=0.01) and found(pools) == 60


def test_the_cursor_shows_values_and_a_click_lists_blocks(pools):
    pools.point(0.4, chart=1).perform()
    hovered = pools.legends()
    assert pools.text("#blocks h2") == "All blocks" and hovered["Level 1"]["total"] > 0
    pools.actions().click().move_to_element(pools.find("#brand")).perform()
    assert pools.legends() == hovered
    assert moment_ms(pools) == pytest.approx(0.4 * range_ms(pools)[1], rel=0.02)
    held = sum(legend["used"] + legend.get("lent", 0) for legend in hovered.values())
    assert pools.text("#found").endswith(f" blocks, {held:,} B")
    assert {"used", "wandering", "waiting"} <= {row[2] for row in pools.rows()}
    assert found(pools.click("#release")) == 180


def test_a_blocks_state_stays_within_its_column(pools):
    overhangs = pools.run("""return [...document.querySelectorAll("#blocks td > .state")].map(
        state => state.getBoundingClientRect().right -
                 state.parentNode.getBoundingClientRect().right)""")
    assert overhangs and max(overhangs) <= 0


def test_filter_search_sort_and_pages(pools):
    sizes = [number(row[1]) for row in pools.rows()]
    for _ in range(3):
        sizes += [number(row[1]) for row in pools.click("#blocks .next").rows()]
    assert len(sizes) == 180 and sizes == sorted(sizes, reverse=True)
    pools.type("#min-size", "128k").type("#max-size", "1.5 MiB")
    assert found(pools) == sum(131072 <= size <= 1572864 for size in sizes)
    assert pools.type("#max-size", "1,5M").text("#found") == "Type a size as 4096, 64K or 1.5M."
    pools.type("#min-size", "").type("#max-size", "")
    assert found(pools.type("#search", "batchnorm")) == 36
    assert [row[4] for row in pools.type("#search", "layer20/conv").rows()] == [
        "layer20/conv_1 Conv2D"]
    address = int(pools.rows()[0][0], 16)
    for typed in [f"{address:#x}", f" {address + 100:X} "]:
        rows = pools.type("#search", typed).rows()
        assert hex(address) in [row[0] for row in rows]
        assert all(0 <= address - int(row[0], 16) < number(row[1]) for row in rows)
    addresses = [row[0] for row in pools.type("#search", "").click("th.address button").rows()]
    assert addresses == sorted(addresses)


def test_a_blocks_page_draws_its_life(page):
    at = "address 0x200000"
    page.show_log("\n".join(f"[KernelTrace][{kernel}]{message}" for kernel, message in [
        ("AllocMemHbm_conv_1", f"[MEM]Alloc memory at stream 0, block 0x1, {at}, size 65536"),
        ("Access_relu_2", f"[MEM]Memory wandering from stream 0 to 1, {at}"),
        ("", f"[MEM]Local-recycle memory at stream 0, {at}"),
        ("Send_a_3", f"[MEM]Send memory recycling event from stream 0, event id 4, {at}"),
        ("Wait_b_4", f"[MEM]Wait memory recycling event at stream 1, event id 4, {at}"),
        ("", f"[MEM]Borrow-recycle memory at stream 1, {at}"),
        ("Send_b_5", f"[MEM]Send memory migration event from stream 1, event id 5, {at}"),
        ("Send_b_5", ""), ("", f"[MEM]Recycle memory at stream 0, {at}"), ("LastWait_9", "")]))
    page.click("#blocks td a")
    assert [row[1:5] for row in page.rows("#block")] == [
        ["Alloc", "Stream 0", "used", "AllocMemHbm_conv_1"],
        ["Wander", "Stream 0 → Stream 1", "wandering", "Access_relu_2"],
        ["Local recycle", "Stream 0", "waiting", "Access_relu_2"],
        ["Recycle send, event 4", "Stream 0", "waiting", "Send_a_3"],
        ["Recycle wait, event 4", "Stream 1", "waiting", "Wait_b_4"],
        ["Borrow recycle", "Stream 1", "borrowed", "Wait_b_4"],
        ["Migration send, event 5", "Stream 1", "migrating", "Send_b_5"],
        ["Birth recycle", "Stream 0", "freed", "LastWait_9"]]
    heights = page.run("return [...document.querySelectorAll('#life circle')]"
                       ".map(dot => dot.cy.baseVal.value)")
    assert [int(height > heights[0]) for height in heights] == [0, 1, 0, 0, 1, 1, 1, 0]
    assert page.texts("#life .name") == ["Stream 0", "Stream 1"] and len(page.texts(".arrow")) == 2
    page.click("#block tr:nth-child(6) a")
    assert page.rows()[0][2] == "borrowed" and page.find("#overview").is_displayed()
    assert page.back().text("#block h1") == "Block 0x200000"


def test_keys(pools):
    keys, (_, end) = pools.keys, range_ms(pools)
    pools.find("[aria-label='Zoom in']").send_keys(keys.TAB)
    assert moment_ms(pools.press(keys.ENTER)) == pytest.approx(end / 2, rel=0.02)
    assert moment_ms(pools.press(keys.LEFT * 2)) == pytest.approx(end * 0.48, rel=0.01)
    assert range_ms(pools.press("+")) == pytest.approx([end * 0.24, end * 0.74], rel=0.02)
    pools.find(".area").send_keys(keys.SHIFT, keys.LEFT)
    assert range_ms(pools)[0] == pytest.approx(end * 0.115, rel=0.05)
    assert pools.press("0p").legends()["Level 1"]["total"] == GE.peak
    peak = pools.press(keys.TAB, "p").legends()["Level 2 · Stream 0"]["used"]
    assert peak >= max(totals[0]["used"] for totals, _ in GE.truth.values())
    assert pools.press(",").legends()["Level 2 · Stream 0"]["used"] < peak
    assert pools.press(".").legends()["Level 2 · Stream 0"]["used"] == peak
    assert found(pools.press(keys.ESCAPE, "/20/co")) == 1
    # Past the two sizes, and the headings that sort.
    pools.press(keys.TAB * 7)
    assert pools.press(keys.ENTER).settle().facts("#block")["Operator"] == "layer20/conv_1"
    assert pools.press(keys.ESCAPE).settle().browser.switch_to.active_element.tag_name == "a"
    assert pools.press("?").find("#keys").is_displayed()


def test_settings_persist(pools):
    def look():
        return (pools.find("body").value_of_css_property("color"), pools.facts()["Device peak"],
                pools.text("#range")[:9], len(set(map(tuple, pools.axes("y")[:2]))),
                pools.find(".plot").size["height"])

    pools.choose("[name=scale]", "The same")
    before = look()
    assert pools.click("#open-settings").find("#settings").is_displayed()
    for name, text in [("theme", "Dark"), ("units", "KiB"), ("time", "By the clock"),
                       ("scale", "Each"), ("height", "Small")]:
        pools.choose(f"[name={name}]", text)
    after = look()
    assert all(old != new for old, new in zip(before, after))
    assert after[1:3] == (f"{round(GE.peak / 2**20, 1):g} MiB", "23:59:59.")
    pools.browser.refresh()
    assert pools.settle() and look() == after


def test_progress_is_shown_and_no_file_is_taken_meanwhile(page):
    page.show().run("""
        window.seen = [];
        new MutationObserver(() => seen.push([
            document.getElementById("progress").value,
            ["#progress", ".open-files"].map(part => document.querySelector(part).offsetWidth > 0),
        ])).observe(document.getElementById("progress"), {attributes: true});""")
    assert page.text("#welcome h1") == "Drop logs or a folder here"
    page.pick(page.write("1.log", GE.text()), page.write("2.log", Simulator(pid=7).run(9).text()))
    fractions, shown = zip(*page.run("return seen"))
    assert len(set(fractions)) > 2 and list(fractions) == sorted(fractions) and fractions[-1] == 1
    assert all(each == [True, False] for each in shown)
    assert not page.find("#progress").is_displayed()
