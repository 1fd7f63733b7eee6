"""The page, in headless Chromium."""

import shutil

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


def test_an_image_gets_ranks_facts_and_heat_maps(page, scenes):
    page.fill("#labels", f"forest, beach, {MARKUP}")
    add_image(page, b"not an image", "bad.png")
    add_image(page, (scenes / "forest/forest0.png").read_bytes(), f"{MARKUP}.png")
    expect(page.locator(".rank")).to_have_count(3)
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("bad.png: not an image")
    assert page.locator(".rank", has_text="forest").first.locator(".chip").count() > 3
    page.get_by_role("button", name="trees").press("Enter")
    expect(page.locator("canvas").first).to_be_visible()


def test_a_category_is_described_tried_and_saved_by_keyboard(page, scenes, server):
    page.fill("#labels", "beach")
    add_image(page, (scenes / "forest/forest0.png").read_bytes())
    expect(page.locator(".fact-row")).to_have_count(2)
    page.focus("#name")
    for text in (f"camp {MARKUP}", "tents in rows", "", "", "grav"):
        page.keyboard.type(text)
        page.keyboard.press("Tab") if text != "grav" else None
    expect(page.locator("#facts option[value=gravel]")).to_have_count(1)
    page.keyboard.type("el\n")
    expect(page.locator(".rank", has_text=f"camp {MARKUP}")).to_contain_text("have gravel")
    assert not load_graph(server[1]).entity_names.find(f"camp {MARKUP}")
    page.locator("#save").press("Enter")
    page.locator("#describe-status a").press("Enter")
    expect(page.locator("#entity")).to_contain_text("tents in rows")
    assert load_graph(server[1]).entity(f"camp {MARKUP}").definition == "tents in rows"


def test_the_graph_is_explored_by_clicking(page):
    page.set_viewport_size({"width": 1200, "height": 800})
    page.get_by_role("link", name="Explore").click()
    page.locator("svg a", has_text="cranes").click()
    expect(page.locator("#entity h2")).to_have_text("cranes")
    page.go_back()
    page.fill("#search", "Port")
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
