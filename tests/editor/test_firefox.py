"""The editor's main path in the system's Firefox, which Playwright cannot drive."""

import os
import shutil

import pytest

from flowkit.model.json_file import read_document
from tests.editor.launch import PAGE
from tests.processes import flowkit, json_lines

webdriver = pytest.importorskip("selenium.webdriver")

# geckodriver's profile turns off updates and telemetry. These stop Firefox's other requests.
OFFLINE = {
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.dns.disablePrefetch": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}


@pytest.fixture
def firefox():
    program, driver = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (program and driver and (PAGE / "index.html").exists()):
        pytest.skip("it takes firefox-esr and geckodriver on PATH, and the editor's page built")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    options.timeouts = {"implicit": 90_000}
    options.preferences.update(OFFLINE)
    environment = os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    with webdriver.Firefox(options, webdriver.FirefoxService(driver, env=environment)) as browser:
        browser.set_window_size(1440, 900)
        yield browser


def test_a_flow_is_drawn_run_watched_copied_and_saved(firefox, launch, tmp_path):
    keys = webdriver.Keys

    def find(xpath):
        """Waits until there is such an element."""
        return firefox.find_element("xpath", xpath)

    def labelled(label):
        return find(f'//*[@aria-label="{label}"]')

    def port(unit, name):
        return find(f'//*[@data-nodeid="{unit}"][@data-handleid="{name}"]')

    def act():
        return webdriver.ActionChains(firefox)

    def control(key):
        act().key_down(keys.CONTROL).send_keys(key).key_up(keys.CONTROL).perform()

    firefox.get(launch('// Mine\n{"units": {}}', PAGE).address)
    for unit in ("Scheduler", "Sink"):
        find(f'//nav//button[@aria-label="{unit}"]').click()
        firefox.find_element("css selector", f'[data-id="{unit}"]:focus')
    act().drag_and_drop(port("Scheduler", "out"), port("Sink", "in")).perform()
    for unit, settings in (
        ("Sink", {"path": "out.jsonl"}),
        ("Scheduler", {"cron": "* * * * * ?", "limit": "2"}),
    ):
        act().double_click(find(f'//*[@data-id="{unit}"]//strong')).perform()
        for setting, typed in settings.items():
            labelled(f"{unit}.{setting}").send_keys(typed)
    find('//*[@aria-label="Schedule"][contains(., "Every second")]')
    labelled("Close").click()

    control(keys.ENTER)
    find('//*[@aria-label="Run"][contains(., "Finished")]')
    find('//*[@data-id="Scheduler.out -> Sink.in"][. = "2"]')
    port("Scheduler", "out").click()
    find('//*[@role="tabpanel"]//tbody/tr[2]')

    for key in "acv":
        control(key)
    labelled("Scheduler2.out -> Sink2.in")
    control("z")
    control("s")
    find('//*[@role="alert"][contains(., "Saved flow.json")]')
    path = tmp_path / "flow.json"
    assert path.read_text().startswith("// Mine\n")
    assert read_document(path)[0]["links"] == ["Scheduler.out -> Sink.in"]
    flowkit("run", path)
    assert [row["counter"] for row in json_lines(tmp_path / "out.jsonl")] == [0, 1, 0, 1]
