import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import BROWSER_FLAGS

PAGES = ["index", "bank", "evaluation", "stopping"]
A4_WIDTH = round((210 - 2 * 14) / 25.4 * 96)
CUT_OFF = """() => [...document.querySelectorAll("td, .tabulator-cell")]
  .filter(cell => cell.checkVisibility() && cell.getBoundingClientRect().right > window.innerWidth + 1)
  .map(cell => cell.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS)


@pytest.fixture
def visit(browser, finished_project):
    page, faults = browser.new_page(), []
    page.on("dialog", faults.append)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: faults.extend([request.url] * request.url.startswith("http")))

    def open_page(name, width=1200):
        page.set_viewport_size({"width": width, "height": 900})
        page.goto((finished_project[0] / f"output/answers/{name}.html").as_uri())
        return page

    yield open_page
    page.close()
    assert not faults


def test_an_item_is_found_by_its_id_and_its_markup_stays_text(visit):
    page, hostile = visit("bank"), "<script>alert(1)</script>"
    expect(page.locator(".tabulator-row").first).to_contain_text(f"{hostile}miskeyed")
    with page.expect_download() as download:
        page.click("#download")
    table = pd.read_csv(download.value.path())
    assert len(table) == 40 and {hostile, "'=1+1"} <= set(table["item_id"]) and {"status", "infit"} <= set(table)
    page.fill("#search", "q17")
    expect(page.locator(".tabulator-row")).to_have_count(1)
    page.click(".tabulator-row")
    expect(page.locator("#details")).to_contain_text("Item q17")
    expect(page.locator("#details circle").first).to_be_visible()
    expect(page.locator("#details")).to_contain_text("<b>B</b>")


@pytest.mark.parametrize("name", PAGES)
def test_nothing_is_cut_off_on_a_phone_or_on_a4_and_there_is_a_dark_theme(visit, name):
    page = visit(name, 390)
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    if name == "bank":
        expect(page.locator(".tabulator-row").first.locator("[tabulator-field=status]")).to_be_visible()
    assert page.evaluate(CUT_OFF) == []
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(26, 26, 26)"

    page = visit(name, A4_WIDTH)
    page.emulate_media(media="print")
    page.wait_for_timeout(200 * (name == "bank"))
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate(
        "[...document.querySelectorAll('details:not([open]) td')].every(cell => cell.checkVisibility())"
    )
    assert page.locator(".tabulator-print-table tbody tr").count() == 40 * (name == "bank")
