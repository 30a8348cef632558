"""The report, as a browser shows it."""

import json
import re
from pathlib import Path

import pytest

import f3l
from f3l.report.page import render
from tests.report import shop
from tests.report.browser import chromium
from tests.runtime import ads

pytestmark = pytest.mark.slow

CATALOG = Path(__file__).parents[2] / "examples" / "ads" / "features"
REPORT = re.compile(r"/test_\w+\.html")
HOSTILE = "</script><!--<script>document.title=1</script><img src=x onerror=alert(1)> &amp; $data \"'"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    """A page, its complaints and the folder that it may read. The tests share it, as each is a process."""
    folder, complaints = tmp_path_factory.mktemp("reports"), []
    with chromium() as context:
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", lambda dialog: (complaints.append(dialog), dialog.dismiss()))
        page.on(
            "request", lambda it: REPORT.match(it.url.removeprefix(folder.as_uri())) or complaints.append(it)
        )
        yield page, complaints, folder


@pytest.fixture
def show(tab, request):
    """Opens an engine's report. The test fails if the page complains, or asks for anything."""
    page, complaints, folder = tab
    path = folder / f"{request.node.name}.html"
    complaints.clear()

    def show(engine, address="", title="catalog", errors=()):
        path.write_bytes(render(engine, title, errors).encode())
        page.goto(path.as_uri() + address)
        return page

    show.complaints = complaints
    yield show
    page.emulate_media(color_scheme="light")
    assert complaints == []


@pytest.fixture(scope="module")
def catalog():
    return f3l.Engine.from_source(CATALOG)


def names(page):
    return page.locator("[role=option] b").all_text_contents()


def found(page, query):
    page.fill("#search", query)
    return names(page)


def figures(page):
    return dict(zip(*(page.locator(tag).all_text_contents() for tag in ("dt", "dd")), strict=True))


def follow(page, selector):
    """Clicks a link, and waits until the page has dealt with its new address."""
    page.evaluate("""() => {
        const before = location.href;
        window.moved = new Promise((done) => {
            addEventListener("hashchange", () => location.href !== before && done());
        });
    }""")
    page.locator(selector).first.click()
    page.evaluate("() => window.moved")


def test_searching(show, catalog):
    page = show(catalog)
    assert figures(page)["Nodes, merged"] == str(catalog.stats.nodes)
    assert found(page, "OPTIMISTIC rate") == found(page, '"few views"') == ["ad_ctr_upper_bound"]
    assert found(page, "owner:ads-quality") == ["ad_hide_rate_7d"]
    assert found(page, "tag:pii type:int") == ["keyword_match", "user_birth_decade"]
    order_total = f3l.blast_radius(catalog)["purchases.Order Total"].features
    assert found(page, 'input:"purchases.Order Total"') == list(order_total)
    assert page.text_content("#count") == f"{len(order_total)} of {len(catalog.features)} features"
    assert found(page, "constructor:x") == found(page, "model:none") == found(page, "(.*") == []


def test_a_feature_shows_what_explain_does(show, catalog):
    page, explanation = show(catalog, "#item=user_ctr_trend"), f3l.explain(catalog, "user_ctr_trend")
    assert page.text_content(".prose") == "This week's click-through rate less the week before's."
    assert (
        figures(page)["Nodes it adds"]
        == str(explanation.added_nodes)
        == str(page.locator(".node.own").count())
    )
    assert page.locator("p:text-is('Its cost is constant in a store that keeps summaries.')").count() == 1
    ids = page.locator("details td:first-child").all_text_contents()
    assert sorted(ids) == sorted(node.id[:8] for node in explanation.nodes)

    window = next(node for node in explanation.nodes if node.label == ".window(7d)")
    follow(page, f".node:has-text('{window.id[:8]}')")
    assert names(page) == sorted([*window.shared_with, "user_ctr_trend"])
    assert page.text_content("h2") == "user_ctr_trend"


def test_a_graph_has_the_inner_chains_and_lookups_that_were_written(show):
    text = "offers.by(item = ev.where(price == ev.max(price)).sum(items.by(item = item).cat)).count()"
    page = show(shop.engine(f=text), "#item=f")
    drawn = page.locator(".node text:not(.about)").all_text_contents()
    assert {".max(price)", "items.by(item = item).cat"} < set(drawn)
    assert not [label for label in drawn if label.startswith("source items")]


def test_no_boxes_overlap_in_any_graph(show, catalog):
    page = show(catalog)
    overlaps = page.evaluate("""() => features.flatMap((feature) => {
        const { boxes } = boxesOf(feature.output);
        place(boxes);
        const meet = (a, b) => a !== b && a.y === b.y && Math.abs(a.x - b.x) < (a.width + b.width) / 2;
        const isAbove = (box) => box.readers.some((reader) => !(reader.y < box.y));
        return boxes.some((a) => isAbove(a) || boxes.some((b) => meet(a, b))) ? [feature.name] : [];
    })""")
    assert overlaps == []


def test_the_keyboard_reaches_everything(show, catalog):
    page = show(catalog)
    page.keyboard.type("/ad_ctr_")
    for key in ("ArrowDown", "ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert page.text_content("h2") == page.text_content("[aria-selected=true] b") == "ad_ctr_7d"
    page.keyboard.press("Tab")
    assert page.text_content(":focus") == "owner ads-ranking"
    page.keyboard.press("Enter")
    page.wait_for_selector("[role=option]:has-text('user_ctr_28d')")
    page.go_back()
    page.wait_for_selector("[role=option]:has-text('ad_ctr_upper_bound')")
    assert (page.input_value("#search"), page.text_content("h2")) == ("ad_ctr_", "ad_ctr_7d")


def test_blast_radius_models_and_history(show, registry):
    registry.release(f3l.compile_text(ads.TEXT), reason="first")
    registry.release(f3l.compile_text(ads.TEXT.replace("sum(value)", "max(value)")), reason="second")
    registry.rollback("spent", reason="it was worse")
    registry.add_model("ranker", ["views", "spent"])
    page = show(f3l.Engine.from_registry(registry), "#item=spent")
    history = page.locator("section:has-text('Release history') tbody tr")
    rows = [row.locator("td").all_text_contents()[1:] for row in history.all()]
    assert ["2", "rolled back", "", "tester", "it was worse"] in rows[:2]
    assert rows[-1] == ["1", "submitted", "1", "tester", "first"]
    follow(page, "a:text-is('ads.value')")
    assert page.locator(".names a").all_text_contents() == ["ranker", "spent"]
    follow(page, "a:text-is('ranker')")
    assert page.locator("section:has-text('in its order') a").all_text_contents() == ["views", "spent"]


def test_trials_show_their_share_their_change_and_their_companions(show, registry):
    registry.release(f3l.compile_text("feature a = 1\nfeature b = 1\nfeature c = 1"))
    registry.release(f3l.compile_text("feature a = 2\nfeature b = 3"), together=True, share=0.07)
    page = show(f3l.Engine.from_registry(registry))
    rows = page.locator("section:has(h3:text-is('Trials')) tbody tr").all()
    assert [row.locator("td").all_text_contents() for row in rows] == [
        [name, "2", "7%", "2 (together)"] for name in "ab"
    ]
    follow(page, "section:has(h3:text-is('Trials')) a:text-is('a')")
    assert "version 2 on trial at 7%" in page.locator(".chips .chip").all_text_contents()
    trial = page.locator("section:has(h3:text-is('Trial'))")
    assert trial.locator("pre").text_content() == "- feature a = 1\n+ feature a = 2"
    assert trial.locator("a").all_text_contents() == ["b"]
    newest = page.locator("section:has-text('Release history') tbody tr").first
    assert newest.locator("td").all_text_contents()[1:4] == ["2", "trial", "2 (together)"]


def test_hostile_text_stays_text(show, registry, monkeypatch):
    name, text = f"`{HOSTILE}`", json.dumps(HOSTILE)
    source = (
        f"request {{ {name}: str @tag({text}) }}\n# {HOSTILE}\n@owner({text})\n"
        f"feature {name} = request.{name} == {text}\nfeature __proto__ = 1"
    )
    monkeypatch.setenv("F3L_USER", HOSTILE)
    registry.release(f3l.compile_text(source), reason=HOSTILE)
    registry.add_model(HOSTILE, [HOSTILE])
    errors = f3l.compile_text(f"feature {name} = ?").errors
    page = show(f3l.Engine.from_registry(registry), title=HOSTILE, errors=errors)
    assert HOSTILE in page.text_content("pre")
    assert found(page, "") == [HOSTILE, "__proto__"]
    page.click("[role=option]")
    assert page.text_content("h2") == page.text_content("p.prose") == HOSTILE
    assert page.locator("tbody").last.locator("td").all_text_contents()[-2:] == [HOSTILE, HOSTILE]
    for selector in (
        "a:has(.chip.own)",
        "a:has(.chip.tag)",
        "td a[href*='view=inputs']",
        ".names a[href*='view=models']",
    ):
        follow(page, selector)
        assert names(page) == [f"request.{HOSTILE}" if "inputs" in selector else HOSTILE]
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    assert page.title() == f"{HOSTILE} · f3l report"


def test_the_policy_forbids_markup_and_loading(show):
    page = show(f3l.Engine([]))
    assert page.text_content("#count") == "0 features"
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("() => { document.body.innerHTML = '<b>' }")
    refused = page.evaluate("""() => new Promise((done) => {
        addEventListener("securitypolicyviolation", ({ blockedURI, violatedDirective }) => {
            if (blockedURI === "data") done(violatedDirective);
        });
        new Image().src = "data:image/gif;base64,R0lGODlhAQABAAAAACw=";
    })""")
    assert refused == "img-src"
    page.goto("about:blank")
    show.complaints.clear()


def test_the_page_stays_small_with_many_features_and_a_deep_one(show):
    lets = "".join(f"let x{n + 1} = x{n} - x{n}\n" for n in range(500))
    family = f"for n in {list(range(1000, 2200))} {{ feature f_{{n}} = request.age + n }}"
    page = show(ads.engine(f"{ads.HEADER}let x0 = request.age\n{lets}feature z = x500\n{family}"))
    page.press("#list", "End")
    assert page.text_content("h2") == names(page)[-1] == "z"
    assert page.locator("*").count() < 3000
    follow(page, "a:text-is('request.age')")
    page.click("button:has-text('Show more (1,101 left)')")
    assert page.locator(".names a").count() == 200


def test_the_theme_follows_the_system_and_the_button(show, catalog):
    def is_dark():
        return page.evaluate("() => getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"

    page = show(catalog)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("[data-theme=dark]")
    assert is_dark()
    page.click("#theme")
    assert not is_dark()
