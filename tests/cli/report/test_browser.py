"""The page in headless Chromium."""

import shutil
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

from leaktap.cli.publish.reading import TYPES
from leaktap.fixtures.gateways import Policy
from leaktap.fixtures.gateways.request import forward
from support.cli import gateway, leaktap
from support.reports import COMMANDS, MARKUP, real, render, with_markup

pytestmark = pytest.mark.system

OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
OVERFLOW = "document.documentElement.scrollWidth - innerWidth"

# The lowest WCAG contrast ratio of any text against what is behind it.
CONTRAST = """() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(n => n / 255)
    .map(n => n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4)
    .reduce((sum, n, i) => sum + n * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = node => (colour => colour == 'rgba(0, 0, 0, 0)' ? behind(node.parentElement) : colour)
    (getComputedStyle(node).backgroundColor);
  return Math.min(...[...document.querySelectorAll('body *:not(svg *)')]
    .filter(node => [...node.childNodes].some(child => child.nodeType == 3 && child.data.trim()))
    .map(node => light(getComputedStyle(node).color) / light(behind(node)))
    .map(ratio => Math.max(ratio, 1 / ratio)));
}"""

# The words of row headings that are spread over two lines.
BROKEN_WORDS = """() => [...document.querySelectorAll('tbody th, th summary')]
  .flatMap(cell => [...cell.childNodes]).filter(node => node.nodeType == 3)
  .flatMap(node => [...node.data.matchAll(/[A-Za-z]+/g)].filter(word => {
    const range = new Range();
    range.setStart(node, word.index);
    range.setEnd(node, word.index + word[0].length);
    return new Set([...range.getClientRects()].map(box => box.top)).size > 1;
  }).map(word => word[0]))"""


@pytest.fixture(scope="module")
def reports():
    """Made before Playwright starts, since its loop would be in the commands' way."""
    return {command: real(command) for command in COMMANDS}


@pytest.fixture(scope="module")
def from_a_gateway(tmp_path_factory):
    """The page of a gateway that leaks under a key made of markup, and puts markup in its replies."""
    path = tmp_path_factory.mktemp("page") / "page.html"
    policy = Policy(
        forward=lambda call, body: forward(call, body | {MARKUP: call.body}),
        rewrite=lambda call, field, text: MARKUP,
    )
    cases = ("--only", "request/chat/user/email", "--only", "stream/chat/events")
    with gateway(policy) as target:
        ran = leaktap("check", *target, *cases, "--target-model", MARKUP, "--html", path)
    assert (ran.code, "<script>" in ran.out) == (1, True)
    return path.read_text()


@pytest.fixture(scope="module")
def browser(reports, from_a_gateway):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page offline. It must ask for nothing, and raise no dialog and no complaint."""
    events, contexts = [], []

    def opened(html, **options):
        path = tmp_path / "page.html"
        path.write_text(html)
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        for name in ("console", "pageerror", "dialog"):
            page.on(name, lambda event: events.append(event))
        page.goto(path.as_uri())
        return page

    opened.events = events
    yield opened
    for context in contexts:
        context.close()
    assert events == []


@pytest.mark.parametrize("command", COMMANDS)
def test_each_page_is_legible_in_both_themes_and_fits_a_phone(show, reports, command):
    page = show(render(reports[command]), viewport={"width": 360, "height": 700})
    page.evaluate(OPEN_ALL)
    assert page.evaluate(OVERFLOW) == 0
    assert page.evaluate(BROKEN_WORDS) == []
    assert page.locator("svg rect").first.bounding_box()["width"] > 0
    backgrounds = set()
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(CONTRAST) >= 4.5
    assert len(backgrounds) == 2


@pytest.mark.parametrize("command", COMMANDS)
def test_markup_in_any_string_stays_text(show, reports, command):
    page = show(render(with_markup(reports[command], TYPES[reports[command]["schema"]])))
    page.evaluate(OPEN_ALL)
    assert (page.locator("img, script").count(), page.locator("h1").count()) == (0, 1)
    assert "<script>alert(1)</script>" in page.inner_text("main")


def test_a_gateway_s_markup_never_reaches_the_page_and_a_user_s_stays_text(show, from_a_gateway):
    page = show(from_a_gateway)
    page.evaluate(OPEN_ALL)
    assert "*.messages[0].content" in page.inner_text("#causes")
    assert "onerror" not in "".join(page.locator("#causes table, .matrix").all_inner_texts())
    assert MARKUP in page.inner_text(".hero")
    assert page.locator("img, script").count() == 0


def test_the_policy_would_stop_markup_that_got_through(show, reports):
    stray = "<script>document.title = 'ran'</script><style>h1 { display: none }</style>"
    page = show(render(reports["check"]).replace("<main>", f"<main>{stray}"))
    assert page.title() != "ran"
    assert page.is_visible("h1")
    assert [event.text for event in show.events if "Content Security Policy" not in event.text] == []
    show.events.clear()


def test_the_matrix_leads_to_a_cause_and_its_findings_without_script(show, reports):
    page = show(render(reports["check"]), java_script_enabled=False)
    row = page.locator(".matrix tr", has_text="Tool-call arguments")
    assert not page.locator(".matrix .inside:visible").count()
    row.locator("summary").click()
    assert "1 leak; cause" in page.inner_text(".matrix .inside:visible")
    row.get_by_role("link").click()
    page.click(".card:target summary")
    cause = page.inner_text(".card:target")
    assert "request/chat/tool-arguments/email" in cause and "function.arguments" in cause
    assert "leaktap check --target-base-url" in cause


def test_matrix_headings_stay_apart_on_a_phone_and_repeat_in_print(show, reports):
    report = reports["check"]
    kinds = [*report["choices"]["kinds"], *(f"anthropic_passport_{n}" for n in range(10))]
    html = render(report | {"choices": report["choices"] | {"kinds": kinds}})
    page = show(html, viewport={"width": 360, "height": 700})
    boxes = [one.bounding_box() for one in page.locator(".matrix").first.locator("thead span").all()]
    assert len(boxes) == 13 and all(a["x"] + a["width"] <= b["x"] for a, b in pairwise(boxes))
    page.emulate_media(media="print")
    style = "(s => [s.display, s.breakInside])(getComputedStyle(document.querySelector('.matrix thead')))"
    assert page.evaluate(style) == ["table-header-group", "avoid"], "Chromium repeats just such a header"


def test_an_interval_is_drawn_to_scale(show, reports):
    cell = reports["recall"]["cells"][0]
    plot = show(render(reports["recall"])).locator("#recall .interval").first
    track, span = (plot.locator(part).bounding_box() for part in (".track", ".span"))
    ends = [(x - track["x"]) / track["width"] for x in (span["x"], span["x"] + span["width"])]
    assert ends == pytest.approx([cell["lower"], cell["upper"]], abs=0.005)


def test_a_strip_marks_each_cut(show, reports):
    strip = next(each for each in reports["split"]["rows"][0]["strips"] if "X" in each["marks"])
    drawn = show(render(reports["split"])).locator(".strip svg").first
    assert "".join(drawn.locator("text").all_text_contents()) == strip["shape"]
    assert drawn.locator("rect.bad").count() == strip["marks"].count("X")


def test_print_is_dark_on_white_and_shows_the_evidence(show, reports):
    page = show(render(reports["check"]), color_scheme="dark")
    evidence = "document.querySelector('.card pre').checkVisibility()"
    assert not page.evaluate(evidence)
    page.emulate_media(media="print")
    assert page.evaluate(evidence)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(255, 255, 255)"
    assert page.evaluate(CONTRAST) >= 4.5


def test_an_evaluation_explains_its_terms_and_prints_every_family(show, reports):
    report = reports["evaluate"]
    page = show(render(report | {"summaries": report["summaries"] * 2}))
    words = page.inner_text("main")
    assert "pii-v1 counts cases" in words and "b11 counts values" in words
    assert page.locator("#the-ten-metrics dt").all_inner_texts() == list(
        dict.fromkeys(row["metric"] for row in report["rows"])
    )
    page.evaluate(OPEN_ALL)
    words = page.inner_text("main")
    page.reload()
    assert "at worst" in words and not {"≤", "≥"} & set(words)
    page.emulate_media(media="print")
    shown = page.evaluate("[...document.querySelectorAll('.inside')].map(e => e.checkVisibility())")
    assert len(shown) > 1 and all(shown)


def test_long_kind_names_stay_whole_on_a_phone(show, reports):
    html = render(reports["check"]).replace('<th scope="row">email<', '<th scope="row">anthropic passport<')
    assert "anthropic passport" in html
    assert show(html, viewport={"width": 320, "height": 700}).evaluate(BROKEN_WORDS) == []
