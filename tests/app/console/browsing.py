"""What the browser tests do again and again."""

import os
import re
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

KEY, PREFIX, REBOUND = "admin-key", "/svm", "rebound.test"
MARKUP, QUOTES = "<img src=x onerror=alert(1)>", 'it\'s $(touch ran) `touch ran` "x", ;y'
PHONE, DESK = {"width": 390, "height": 800}, {"width": 1280, "height": 800}

# Whatever is past the screen's edge, or would have to be scrolled to sideways.
_CUT_OFF = """() => [...document.querySelectorAll("body *:not(svg *, input, select, option)")].filter((one) => {
    const box = one.getBoundingClientRect(), scrolls = getComputedStyle(one).overflowX !== "visible";
    return box.width && (box.left < 0 || box.right > innerWidth || (scrolls && one.scrollWidth > one.clientWidth + 1));
}).map((one) => one.outerHTML.slice(0, 100))"""
_HURRY = "const wait = setTimeout; window.setTimeout = (then, ms) => wait(then, ms / 8);"


@contextmanager
def visiting(browser, url, password=KEY, hurried=False, **options):
    """A page that must ask no other site for anything, and whose scripts must not fail. `hurried` speeds its timers."""
    with browser.new_context(http_credentials={"username": "anyone", "password": password}, **options) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(25_000)
        if hurried:
            page.add_init_script(_HURRY)
        home = "/".join(url.split("/")[:3])
        page.on("request", lambda sent: sent.url.startswith((home, "data:", "blob:")) or faults.append(sent.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.goto(url)
        yield page
        assert not faults


def assert_whole(page):
    assert page.evaluate(_CUT_OFF) == []


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def tab_to(page, control):
    """Reach it with the Tab key alone."""
    expect(control).to_be_visible()
    for _ in range(60):
        if control.evaluate("one => one.matches(':focus-visible')"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard does not reach {control}")


def enter(page, name, role="button"):
    tab_to(page, page.get_by_role(role, name=name, exact=True).first)
    page.keyboard.press("Enter")


def confirm(page, name):
    dialog = page.get_by_role("dialog")
    assert_whole(page)
    press(dialog, name)
    expect(dialog).to_be_hidden()


def drop(page, name, text):
    files = page.evaluate_handle(
        "([name, text]) => { const all = new DataTransfer(); all.items.add(new File([text], name)); return all; }",
        [name, text],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": files})


def run_curl(within, folder, **keys):
    """Paste the line that is shown into a shell."""
    line, before = within.locator(".curl pre").first.text_content(), set(folder.iterdir())
    assert KEY not in line
    # A terminal would take any other control character for a key.
    assert not re.search(r"[\0-\t\v-\x1f\x7f]", line)
    env = {"PATH": os.environ["PATH"]} | (keys or {"SVMSERVE_ADMIN_KEY": KEY})
    printed = subprocess.run(line, shell=True, cwd=folder, env=env, capture_output=True, check=True).stdout
    assert folder / "ran" not in set(folder.iterdir()) - before
    return printed
