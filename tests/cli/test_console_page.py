"""The console's page, in headless Chromium."""

import io
import os
import re
import shutil

import browser
import numpy as np
import pytest
from conftest import ROOT
from PIL import Image
from serving import ramp, save, served


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    if os.environ.get("CHIRPLINE_SANITIZED"):
        pytest.skip("the page is the same in every build")
    program = shutil.which("chromium")
    if not program:
        (pytest.fail if os.environ.get("CHIRPLINE_REQUIRE_DATA") else pytest.skip)("no chromium")
    with browser.opened(program, tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def page(tab):
    tab.resize(1280, 900)
    yield tab
    tab.open("about:blank")
    errors, tab.errors, tab.requests = tab.errors, [], []
    assert not errors


def panels(page):
    return page.value("[...document.querySelectorAll('.panel')].map((at) => at.dataset.panel)")


def caption(page, panel):
    return page.text(f"[data-panel={panel}] .caption")


def number_before(noun, text):
    found = re.search(rf"([\d,]+) {noun}", text)
    return int(found[1].replace(",", "")) if found else -1


def test_the_example_is_shown_and_steered(chirpline, page):
    words = "run", ROOT / "examples/console.pipeline.yaml", "--console-token", "sesame"
    words += "--set", "focus.block_pulses=512"
    with served(chirpline, *words, token="sesame") as console:
        page.open(console.url + "?token=sesame")
        page.wait(lambda: number_before("track", caption(page, "plan")) >= 5)
        page.wait(lambda: page.of("[data-panel=strip] canvas", "ariaLabel"))
        page.click("#pause")
        page.wait(lambda: page.text("#state") == "Paused")
        assert console.metrics()["chirpline_paused"] == 1
        assert page.value("location.href") == console.url

        picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
        for panel, units in {
            "map": "Radial velocity (m/s) against Range (m), coloured by Power (dB)",
            "plan": "x, forward (m) against y, left (m), coloured by Radial velocity (m/s)",
            "strip": "Range (m) against Along track (m), coloured by Power (dB)",
            "latency": "Latency (ms) of each stage",
        }.items():
            assert page.of(f"[data-panel={panel}] canvas", "ariaLabel") == units
            box = page.of(f"[data-panel={panel}] canvas", "getBoundingClientRect().toJSON()")
            inner = box["left"] + 60, box["top"] + 20, box["right"] - 70, box["bottom"] - 40
            assert np.ptp(np.asarray(picture.crop(inner))) > 200, panel
        assert page.value("document.querySelectorAll('.graph .stage').length") == 13
        page.resize(380, 700)
        page.wait(lambda: page.of(".graph svg", "clientHeight") > 400)
        assert page.of("html", "scrollWidth") <= 380

        field = "[name='cfar.pfa']"
        page.enter(field, "<b>often</b>")
        page.wait(lambda: "<b>often</b>" in page.text("[data-panel=options] .error"))
        page.enter(field, "0.002")
        page.wait(lambda: page.of(field, "value") == "2e-3")
        assert console.get("options")["cfar"]["pfa"]["value"] == 0.002
        assert not page.text("[data-panel=options] .error")

        button = "[name='record.street']"
        page.click(button)
        page.click("#pause")
        page.wait(lambda: number_before("point", caption(page, "plan")) > 10)
        page.wait(lambda: "B in recordings/street-" in page.text("[data-panel=recordings]"))
        page.click(button)
        page.wait(lambda: page.text(button) == "Record")
        assert len(list(chirpline.folder.glob("recordings/street-*.sigmf-*"))) == 2

        console.stop()
        page.wait(lambda: page.text("#state") == "Ended")
        assert page.of("#pause", "disabled")
        assert all(url.startswith(console.url) for url in page.requests)


def test_the_driving_example_fits_the_first_screen(chirpline, page):
    page.resize(1366, 768)
    words = "--modes", "off", "--set", "world.duration_s=1000", "--set", "camera.fault=freeze"
    words += "--set", "camera.from_s=0"
    with served(chirpline, "run", ROOT / "examples/drive/pipeline.yaml", *words) as console:
        page.open(console.url)
        page.wait(lambda: "frame" in caption(page, "picture") and "track" in caption(page, "plan"))
        page.wait(lambda: "camera_repeatsalarm at" in page.text("[data-panel=monitors]"))
        assert "radar_repeatsclear" in page.text("[data-panel=monitors]")
        assert panels(page).count("picture") == 1
        for panel in "picture", "plan", "latency", "monitors":
            assert page.of(f"[data-panel={panel}]", "getBoundingClientRect().bottom") < 768, panel


def test_the_mode_is_shown_where_there_are_budgets(chirpline, page):
    stages = {"generate": {}, "scale": {"criticality": 1, "budget_s": 1e-9}, "discard": {}}
    with served(chirpline, "run", save(chirpline, stages, recover_s=1e6)) as console:
        page.open(console.url)
        page.wait(lambda: "modes" in panels(page))
        page.wait(lambda: re.search(r"discard.*\d+ shed", page.text('[data-panel="modes"]'), re.S))
        assert "scale overran at frame 0" in page.text('[data-panel="modes"]')


def test_a_plain_pipeline_has_fewer_panels_and_a_lost_server_is_noticed(chirpline, page):
    name = "<img src=x onerror=fail()>&amp;.yaml"
    stages = {"generate": {}, "delay": {"seconds": 0.002}, "discard": {}}
    with served(chirpline, "run", save(chirpline, stages, name, deadline_s=1e-3)) as console:
        page.open(console.url)
        page.wait(lambda: "Deadline misses" in page.text(".row.lost"))
        page.wait(lambda: "delay" in page.text(".graph .late"))
        assert panels(page) == ["latency", "graph", "recordings", "losses"]
        assert page.text("#title") == name
    page.wait(lambda: page.text("#state") == "Connection lost")
    address = f"127.0.0.1:{console.port}"
    with served(chirpline, "run", ramp(chirpline), address=address):
        page.wait(lambda: (page.text("#title"), page.text("#state")) == ("p.yaml", "Running"))
