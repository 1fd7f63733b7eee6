"""The page, in headless Chromium."""

import shutil

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

from rskg.kg import load_graph

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser, server):
    address, faults = server[0], []
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    page.on("request", lambda r: r.url.startswith(("http://127.0.0.1", "blob:", "data:")) or faults.append(r.url))
    page.goto(address)
    yield page
    assert not faults and not page.locator("img[src=x]").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    page.close()


def add_image(page, content, name="forest.png"):
    page.set_input_files("#files", {"name": name, "mimeType": "image/png", "buffer": content})


def test_an_image_gets_ranks_and_heat_maps(page, scenes):
    page.fill("#labels", f"forest, beach, {MARKUP}")
    add_image(page, b"not an image", "bad.png")
    add_image(page, (scenes / "forest/forest0.png").read_bytes(), f"{MARKUP}.png")
    expect(page.locator(".rank")).to_have_count(3)
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("bad.png: not an image")
    page.get_by_role("button", name="trees").press("Enter")
    expect(page.locator("canvas").first).to_be_visible()


def test_a_fact_says_whether_it_is_seen_and_lights_its_place(page, scenes):
    # The tests' encoder is random, and settles no fact.
    seen = {"fact": ["forest", "have", MARKUP], "supported": True, "where": "top left", "heat": [[1, 0], [0, 0]]}
    facts = {"forest": [seen, {"fact": ["ship", "dock_at", "forest"], "supported": False}], "beach": []}
    result = {"predictions": [{"label": label, "score": 0.5} for label in facts], "explanations": facts, "notes": []}
    page.route("**/v1/classify", lambda route: route.fulfill(json={"results": [result]}))
    add_image(page, (scenes / "forest/forest0.png").read_bytes())
    expect(page.get_by_role("button", name="trees")).to_be_visible()
    expect(page.locator(".rank", has_text="beach")).to_contain_text("settles none")
    page.get_by_role("link", name=f"have {MARKUP}: seen (top left)").focus()
    expect(page.locator("canvas").first).to_be_visible()
    page.get_by_role("link", name="ship dock at it: not seen").focus()
    expect(page.locator("canvas").first).to_be_hidden()


def test_a_category_is_described_tried_and_saved_by_keyboard(page, scenes, server):
    page.fill("#labels", "beach")
    add_image(page, (scenes / "forest/forest0.png").read_bytes())
    expect(page.locator(".fact-row")).to_have_count(2)
    page.focus("#name")
    for text in (f"camp {MARKUP}", "tents in rows", "", "", "grav"):
        page.keyboard.type(text)
        page.keyboard.press("Tab") if text != "grav" else None
    expect(page.locator("#facts option[value=gravel]")).to_have_count(1)
    # Chromium hides the body of a request with a file, so the page notes what it sends.
    page.evaluate("""() => {
        const send = fetch;
        window.fetch = (url, options) => ((window.draft ||= options?.body?.get?.("categories")), send(url, options));
    }""")
    page.keyboard.type("el\n")
    expect(page.locator(".rank", has_text=f"camp {MARKUP}")).to_be_visible()
    assert page.evaluate("JSON.parse(draft)[0].facts") == [[f"camp {MARKUP}", "have", "gravel"]]
    assert not load_graph(server[1]).entity_names.find(f"camp {MARKUP}")
    page.locator("#save").press("Enter")
    page.locator("#describe-status a").press("Enter")
    expect(page.locator("#entity")).to_contain_text("tents in rows")
    assert load_graph(server[1]).entity(f"camp {MARKUP}").definition == "tents in rows"


@pytest.fixture
def category(server):
    """The address of a saved category, which the form has to keep whole."""
    address = f"{server[0]}/v1/categories/boat yard"
    facts = [["cranes", "in", "boat yard"], ["boat yard", "color", "white"], ["boat yard", "have", "gravel"]]
    facts.append(["beach", "near", "boat yard"])
    synonyms = ["slips, sheds and hards", 'the "yard"']
    httpx2.put(address, json={"definition": "huls on land", "synonyms": synonyms, "facts": facts}).raise_for_status()
    return address


def open_category(page, name):
    page.fill("#name", name)
    page.keyboard.press("Tab")
    expect(page.locator("#describe-title")).to_contain_text(name)


def save(page):
    page.click("#save")
    expect(page.locator("#describe-status")).to_contain_text("Saved")


def test_correcting_a_definition_keeps_the_rest(page, category):
    before = httpx2.get(category).json()
    open_category(page, "Boat Yard")
    expect(page.locator("#definition")).to_have_value("huls on land")
    expect(page.locator(".fact-row")).to_have_count(3)
    expect(page.locator("#others-facts")).to_contain_text("beach near boat yard")
    page.fill("#definition", "hulls on land")
    save(page)
    assert httpx2.get(category).json() == before | {"definition": "hulls on land"}


def test_a_definition_typed_before_the_name_is_kept_and_erases_nothing(page, category):
    before = httpx2.get(category).json()
    page.fill("#definition", "hulls on land")
    open_category(page, "boat yard")
    expect(page.locator("#saved-definition")).to_contain_text("huls on land")
    save(page)
    assert httpx2.get(category).json() == before | {"definition": "hulls on land"}


def test_editing_a_list_keeps_its_other_items(page, category):
    before = httpx2.get(category).json()
    open_category(page, "boat yard")
    page.fill("#synonyms", page.input_value("#synonyms") + ", hardstanding")
    page.get_by_label("Remove this fact").first.click()
    save(page)
    after = httpx2.get(category).json()
    assert set(after["synonyms"]) == {*before["synonyms"], "hardstanding"}
    assert after["facts"] == before["facts"][1:]


def test_editing_facts_keeps_measurements_looks_and_the_legends_fields(page, server):
    address = f"{server[0]}/v1/categories/salt works"
    facts = [["salt_works", "have", "gravel"], ["salt_works", "ndvi", "-0.2 to 0.1"], ["salt_works", "size", "500"]]
    rest = {"looks": ["pink ponds"], "broader": "harbor", "code": "422", "map_color": "#e6e6e6"}
    httpx2.put(address, json={"facts": facts, **rest}).raise_for_status()
    open_category(page, "salt works")
    page.get_by_label("Remove this fact").first.click()
    save(page)
    expected = {"name": "salt works", "synonyms": [], "definition": None, "facts": facts[1:], **rest}
    assert httpx2.get(address).json() == expected


def test_another_name_does_not_inherit_the_loaded_category(page, category):
    open_category(page, "boat yard")
    page.fill("#name", "ice rink for giants")
    page.keyboard.press("Tab")
    for field in ("#definition", "#synonyms", ".fact-row input >> nth=0"):
        expect(page.locator(field)).to_have_value("")


def test_the_page_warns_when_no_candidate_fits(page, scenes, server):
    image = (scenes / "forest/forest0.png").read_bytes()
    form = {"labels": "harbor,beach"}
    (result,) = httpx2.post(f"{server[0]}/v1/classify", files={"image": image}, data=form, timeout=60).json()["results"]
    assert result["none_of_these"]
    page.fill("#labels", form["labels"])
    add_image(page, image)
    expect(page.get_by_text("Probably none of these.")).to_be_visible()


def test_the_graph_is_explored_by_clicking(page):
    page.set_viewport_size({"width": 1200, "height": 800})
    page.get_by_role("link", name="Explore").click()
    page.locator("svg a", has_text="cranes").click()
    expect(page.locator("#entity h2")).to_have_text("cranes")
    page.go_back()
    page.fill("#search", "Harbour")
    page.keyboard.press("Enter")
    expect(page.locator("#entity h2")).to_have_text("harbor")
    for title in ("Similar", "Suggested"):
        expect(page.get_by_role("heading", name=title)).to_be_visible()


def test_the_sparql_box(page):
    page.get_by_role("link", name="SPARQL").click()
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#answer").get_by_role("link", name="harbor")).to_be_visible()
    for query, words in ((f'SELECT ("{MARKUP}" AS ?x) {{}}', MARKUP), ("SELEKT", "not a SPARQL")):
        page.fill("#query", query)
        page.keyboard.press("Control+Enter")
        expect(page.locator("#answer")).to_contain_text(words)


def test_the_page_asks_for_a_token(page, start_server):
    with start_server("default", "--token", "secret") as (_, address):
        page.goto(f"{address}/#explore/quarry")
        page.fill("#token", "secret")
        page.keyboard.press("Enter")
        expect(page.locator("#entity h2")).to_have_text("quarry")
