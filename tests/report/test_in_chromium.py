"""The report in a real browser, by mouse, keyboard and touch."""

import pytest

from gputap.api import Trace
from support.recording import recording

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(browser):
    """Opens a page offline. It must have no errors, and ask for nothing."""
    problems, requests, tabs = [], [], []

    def open_page(path, width=1300, height=900, **options):
        tab = browser.new_page(viewport={"width": width, "height": height}, offline=True, **options)
        tab.on("pageerror", problems.append)
        tab.on("console", lambda message: message.type == "error" and problems.append(message.text))
        tab.goto(path.as_uri())
        tab.on("request", lambda request: requests.append(request.url))
        tabs.append(tab)
        return tab

    yield open_page
    for tab in tabs:
        tab.close()
    assert (problems, requests) == ([], [])


@pytest.fixture
def training(h100, tmp_path):
    Trace(h100("llama")).report(tmp_path / "train.html")
    return tmp_path / "train.html"


@pytest.mark.parametrize(("scheme", "width"), [("light", 1300), ("dark", 380)])
def test_every_chart_is_drawn_and_names_stay_text(opened, page, hostile_name, scheme, width):
    tab = opened(page, width, 12_000, color_scheme=scheme)
    for chart in tab.locator(".chart, .canvas").all():
        chart.locator("svg").first.wait_for()
    tab.locator(".d3-flame-graph-label", has_text="</script>").first.wait_for()
    assert tab.locator("#time td summary").first.text_content() == hostile_name
    assert tab.locator("main img, .chart a, .canvas a").count() == 0
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_columns_sort_by_their_exact_values(opened, tmp_path):
    with recording(tmp_path / "a.db") as trace:
        for name, ns in ("huge", 10**9), ("middle", 200), ("small", 100):
            trace.kernel(name, 0, ns)
        for row, offset in enumerate((0x90, 0xA0, 0x100), 1):
            trace.writer.insert("gputap_instruction", id=row, kernel="huge", offset=offset)
            trace.writer.insert("gputap_pc_sample", instruction_id=row, samples=10 - row)
    Trace(tmp_path).report(tmp_path / "report.html")
    tab = opened(tmp_path / "report.html")
    kernels = tab.locator("#time table").first
    kernels.get_by_role("button", name="Share").click()
    tab.keyboard.press("Enter")
    assert kernels.locator("td:first-child").all_inner_texts() == ["small", "middle", "huge"]
    instructions = tab.locator("#source table").last
    instructions.get_by_role("button", name="Offset").click()
    assert instructions.locator("td:nth-child(6)").all_inner_texts() == ["0x100", "0xa0", "0x90"]


def test_a_long_name_opens_by_keyboard_and_stays_open_while_it_is_selected(opened, training):
    tab = opened(training)
    name = tab.locator("#time details").first
    name.locator("summary").focus()
    tab.keyboard.press("Enter")
    name.locator("div").click(click_count=3)
    assert name.locator("div").is_visible()
    assert tab.evaluate("getSelection().toString()").strip() == name.locator("div").inner_text()


def test_a_flame_graph_has_labels_search_and_a_way_back(opened, training):
    tab = opened(training)
    flame = tab.locator(".flame").first

    def box(name):
        return flame.locator(f'g[name^="{name}"] rect').first

    def is_wide(name, wide=True):
        width = f"document.querySelector('g[name^=\"{name}\"] rect').getBoundingClientRect().width"
        tab.wait_for_function(f"() => ({width} > 1000) === {str(wide).lower()}")

    flame.locator(".d3-flame-graph-label:visible", has_text="cutlass").first.wait_for()
    box("lm_head").click(), is_wide("lm_head")
    flame.get_by_role("button", name="Back").click(), is_wide("lm_head", False)
    is_wide("LlamaForCausalLM")
    flame.get_by_role("button", name="Reset").click(), is_wide("LlamaForCausalLM", False)

    flame.get_by_role("searchbox").fill("(auto")
    assert "1 found" in flame.locator("output").inner_text()
    flame.get_by_role("searchbox").fill("LM_head")
    tab.keyboard.press("Enter"), is_wide("lm_head")
    tab.keyboard.press("Escape"), is_wide("lm_head", False)


def test_a_swipe_on_a_chart_scrolls_the_page(opened, training):
    tab = opened(training, 380, 700, has_touch=True, is_mobile=True)
    chart = tab.locator("#use .chart").first
    chart.scroll_into_view_if_needed(), chart.locator("svg").first.wait_for()
    place, before = chart.bounding_box(), tab.evaluate("scrollY")
    touch, middle = tab.context.new_cdp_session(tab), place["y"] + place["height"] / 2
    for step in range(10):
        points = [{"x": 200, "y": middle - 12 * step}]
        kind = "touchMove" if step else "touchStart"
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    tab.wait_for_function(f"() => scrollY > {before + 40}")
    assert chart.evaluate("chart => chart.layout.xaxis.autorange")
