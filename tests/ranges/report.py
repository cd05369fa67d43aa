"""Opens an audit's report in headless Chromium, and prints what it shows as JSON."""

import base64
import json
import os
import shutil
import sys
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.by import By

options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
only_loopback = "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
for flag in ["headless", "no-sandbox", "disable-background-networking", only_loopback]:
    options.add_argument(f"--{flag}")
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
    browser.get(Path(sys.argv[1]).as_uri())
    shown = {
        section.get_attribute("id"): [row.text for row in section.find_elements(By.CSS_SELECTOR, "tbody tr")]
        for section in browser.find_elements(By.TAG_NAME, "section")
    }
    shown["first"] = next(iter(shown))
    shown["title"] = browser.title
    shown["foreign"] = len(browser.find_elements(By.CSS_SELECTOR, "script, img, link, a, iframe"))
    print(json.dumps(shown))
    if folder := os.environ.get("SCREENSHOTS"):
        browser.set_window_size(1250, browser.execute_script("return document.body.scrollHeight") + 200)
        browser.save_screenshot(f"{folder}/audit.png")
        Path(folder, "audit.pdf").write_bytes(base64.b64decode(browser.print_page()))
