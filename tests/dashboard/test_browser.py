"""The fleet's page, as a real browser shows it."""

import pytest

from tests.simulation.shop import open_shop
from tests.support.browser import open_browser, showing
from tests.support.outage import lose_a_zone, page_of, widget_of

FLEETS = {
    "There are no workloads yet": lambda shop: shop.run(5),
    "All 3 workloads are healthy": lambda shop: shop.open(3),
    "100 of 300 workloads are failing": lose_a_zone,
}
HOSTILE = (
    '<script>document.title="ran"</script> <cwdb-action action="call">x</cwdb-action> <!channel> '
    '"><img src=x> </code></style>'
)
# The lowest of WCAG's contrast ratios between any text and what is behind it.
CONTRAST = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(n => n / 255)
    .map(n => n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4)
    .reduce((sum, n, i) => sum + n * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = node => light(getComputedStyle(node.closest(".card, .pm")).backgroundColor);
  return Math.min(...[...document.querySelectorAll(".pm *")].filter(node => node.innerText)
    .map(node => light(getComputedStyle(node).color) / behind(node)).map(n => Math.max(n, 1 / n)));
}"""


@pytest.fixture(scope="module")
def pages():
    """Each fleet's document and dark widget. The simulation ends before the browser starts."""
    found = {}
    for answer, story in FLEETS.items():
        with open_shop() as shop:
            story(shop)
            found[answer] = page_of(shop), widget_of(shop, "dark")
    with open_shop() as shop:
        shop.open(3)
        shop.rig.output, shop.rig.down = lambda: HOSTILE + "x" * 500, {1}
        shop.run(60)
        found[HOSTILE] = page_of(shop), widget_of(shop)
    return found


@pytest.fixture(scope="module")
def browser(pages):
    with open_browser() as opened:
        yield opened


def is_dark(tab):
    colour = tab.locator(".pm").evaluate("node => getComputedStyle(node).backgroundColor")
    return int(colour.removeprefix("rgb(").split(",")[0]) < 128


def overflows(tab):
    return tab.evaluate("document.documentElement.scrollWidth > window.innerWidth")


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1200, 400])
@pytest.mark.parametrize("answer", FLEETS)
def test_the_answer_comes_first_and_all_can_be_read(browser, pages, answer, width, scheme):
    with showing(browser, pages[answer][0], width, scheme) as tab:
        assert tab.inner_text("body").splitlines()[0][2:] == answer
        assert is_dark(tab) == (scheme == "dark")
        assert tab.evaluate(CONTRAST) >= 4.5
        assert not overflows(tab)


def test_a_zones_outage_is_one_group_and_reads_without_colour(browser, pages):
    with showing(browser, pages["100 of 300 workloads are failing"][0]) as tab:
        groups = tab.locator(".cards .critical h3").all_inner_texts()
        words = " ".join(tab.inner_text("body").split())
    assert groups == ["100 workloads · ready: refused · zone eu-west-1b"]
    assert "web LoadBalancer 80 of 120 in traffic" in words
    assert "web-101 out" in words
    assert words.count("✕ critical") == 4
    assert "296 more workloads not shown" in words


def test_the_widget_follows_the_consoles_theme_and_leaves_its_page_alone(browser, pages):
    widget = pages["All 3 workloads are healthy"][1]
    style = "node => JSON.stringify({...getComputedStyle(node), height: 0, blockSize: 0})"
    console = '<h1 id="theirs" class="card critical">CloudWatch</h1>'
    with showing(browser, console) as tab:
        before = tab.locator("#theirs").evaluate(style)
    with showing(browser, console + widget) as tab:
        assert tab.locator("#theirs").evaluate(style) == before
        assert is_dark(tab)


@pytest.mark.parametrize("form", [0, 1], ids=["document", "widget"])
def test_a_targets_output_stays_text(browser, pages, form):
    with showing(browser, pages[HOSTILE][form], 400) as tab:
        assert tab.inner_text("body").count(HOSTILE) == 3
        assert tab.locator("script, cwdb-action, img").count() == 0
        assert not overflows(tab)
