"""Uses the pages in headless Chromium, from inside a test's tree, which holds the example shop."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from selenium import webdriver
from selenium.common.exceptions import WebDriverException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

SERVER, POLICY = os.environ["PROCTOR_SERVER"], Path(sys.argv[1])
EXAMPLE = Path(__file__).parents[2] / "examples/coupon"
DOWNLOADS = Path("..").resolve()
HOSTILE = "<img src=x onerror=alert(1)><script>alert(1)<"


def proctor(*arguments):
    return json.loads(
        subprocess.run([os.environ["PROCTOR"], "--json", *arguments], capture_output=True, check=False).stdout
    )


def find(selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def until(condition):
    return WebDriverWait(browser, 60, 0.1, [WebDriverException]).until(lambda _: condition())


def shows(selector, text):
    until(lambda: text in find(selector).text)


def visit(id):
    browser.get(f"{SERVER}/teams/a/requests/{id}")


def sign_in(member):
    until(lambda: browser.switch_to.active_element.get_attribute("name") == "token")
    ActionChains(browser).send_keys(os.environ.get(f"TOKEN_OF_{member}", "wrong"), Keys.ENTER).perform()


def look(name, width, height, scheme):
    metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.execute_cdp_cmd(
        "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    )
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width, name
    if "SCREENSHOTS" in os.environ:
        browser.save_screenshot(f"{os.environ['SCREENSHOTS']}/{name}.png")
    return find("body").value_of_css_property("background-color")


def a_judged_change_shows_its_evidence():
    for change in ["new-test/test_coupon.py", "half-fix/cart.py"]:
        shutil.copy(EXAMPLE / "changes" / change, ".")
    id = proctor("run", "--base", "HEAD", "--criteria", EXAMPLE / "criteria.toml", "--task", "coupon-applies-twice")[
        "id"
    ]
    visit(id)
    sign_in("nobody")
    shows("[role=alert]", "unknown")
    sign_in("pat")
    shows("h1", "fail")
    for text in ["A coupon is taken off a cart once", "demonstrated", "test_a_total_is_never_negative", "is signed by"]:
        shows("main", text)
    shows(".added", "return sum(prices) - discount")
    assert look("request", 1100, 1150, "light") != look("request-phone", 360, 1400, "dark")

    find("#download").send_keys(Keys.ENTER)
    archive = until(lambda: next(DOWNLOADS.glob("receipt-*.tar"), None))
    shutil.unpack_archive(archive, DOWNLOADS)
    (DOWNLOADS / "key.pem").write_text(proctor("key", "show")["pem"])
    assert proctor("receipt", "verify", archive.with_suffix(""), "--key", DOWNLOADS / "key.pem")["verified"]


def hostile_text_stays_text_and_logs_can_be_searched():
    Path(HOSTILE + "b>").write_text("</pre>" + HOSTILE)
    command = f"printf '\\033]0;x\\007</pre>%s\\n' '{HOSTILE}'; touch '{HOSTILE}'; seq 500 | sed s/^/line/; false"
    visit(proctor("run", command, "--base", "HEAD", "--task", HOSTILE)["id"])
    assert HOSTILE not in find(".log").text
    find("input[name=q]").send_keys("<IMG src", Keys.ENTER)
    shows(".log", HOSTILE)
    assert "line" not in find(".log").text and not browser.find_elements(By.CSS_SELECTOR, "main img, main script")
    look("hostile", 360, 900, "light")


def a_request_is_approved_watched_and_cancelled():
    POLICY.parent.mkdir()
    POLICY.write_text("[admission]\napproval = 'always'")
    visit(proctor("run", "sleep 2; echo later; sleep 600")["id"])
    find("#approve").send_keys(Keys.ENTER)
    until(lambda: not browser.find_elements(By.ID, "approve"))
    browser.execute_script("window.notReloaded = true")
    shows(".log", "later")
    assert browser.execute_script("return window.notReloaded")
    find("#cancel").click()
    shows("h1", "1 cancelled")


def the_list_filters_and_works_by_keyboard():
    browser.get(SERVER)
    assert len(browser.find_elements(By.CSS_SELECTOR, "#requests li")) == 3
    look("list-phone", 360, 800, "light")
    look("list", 1100, 500, "dark")
    Select(find("[name=verdict]")).select_by_value("inconclusive")
    find("[name=requester]").send_keys("ann", Keys.ENTER)
    until(lambda: len(browser.find_elements(By.CSS_SELECTOR, "#requests li")) == 1)
    for _ in range(40):
        if "/requests/" in (browser.switch_to.active_element.get_attribute("href") or ""):
            break
        ActionChains(browser).send_keys(Keys.TAB).perform()
    ActionChains(browser).send_keys(Keys.ENTER).perform()
    shows("h1", "1 cancelled")
    find(".account button").click()
    shows("h1", "Sign in")


options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
flags = [
    "headless",
    "no-sandbox",
    "disable-background-networking",
    "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
for flag in flags:
    options.add_argument(f"--{flag}")
options.add_experimental_option("prefs", {"download.default_directory": str(DOWNLOADS)})
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
    a_judged_change_shows_its_evidence()
    hostile_text_stays_text_and_logs_can_be_searched()
    a_request_is_approved_watched_and_cancelled()
    the_list_filters_and_works_by_keyboard()
    # A refused sign-in is the only error that the console may hold.
    assert not [line for line in browser.get_log("browser") if "401" not in line["message"]]
