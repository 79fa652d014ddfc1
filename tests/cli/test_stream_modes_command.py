"""Budgets and modes in pipeline files. No frame meets a budget of a nanosecond."""

import json

import numpy as np
import pytest
from conftest import ROOT
from serving import served

FILE = """
recover_s: 1e6
stages:
  source: {type: generate, pattern: ramp, format: cf32, rows: 1, columns: 2, period_s: 1e-4}
  work: {type: scale, budget_s: 1e-9}
  vital: {type: digest, criticality: high}
  spare: {type: digest}
links: [source -> work -> vital, work -> spare]
"""


def save(chirpline, spare="{type: digest}"):
    (chirpline.folder / "p.yaml").write_text(FILE.replace("{type: digest}", spare))
    return "p.yaml"


def test_a_recorder_says_what_was_shed(chirpline):
    name = save(chirpline, "{type: record, output: r.sigmf-meta}")
    summary = chirpline.json("run", name, "--frames", 20, "--trace", "t.json")
    assert summary["results"]["vital"]["frames"] == summary["stages"]["work"]["overruns"] == 20
    assert summary["stages"]["source"]["criticality"] == 1
    assert summary["results"]["spare"]["dropped_frames"] == summary["shed_frames"] == 19
    up, down = summary["modes"]["changes"]
    assert (up["to"], up["cause"], up["stage"], up["frame"]) == (1, "overrun", "work", 0)
    assert (down["to"], down["cause"]) == (0, "ended")
    assert summary["modes"]["time_s"][1] == pytest.approx(down["time_s"] - up["time_s"])
    (note,) = json.loads((chirpline.folder / "r.sigmf-meta").read_text())["annotations"]
    assert (note["core:sample_start"], note["core:sample_count"]) == (0, 38)
    samples = np.fromfile(chirpline.folder / "r.sigmf-data", np.complex64)
    assert samples.tolist() == [0] * 38 + [19 + 19j] * 2
    names = [event["name"] for event in json.loads((chirpline.folder / "t.json").read_text())]
    counts = [names.count(name) for name in ("mode: 1", "work: over budget", "spare: shed")]
    assert counts == [1, 20, 19]


def test_the_text_tells_of_degrading(chirpline):
    name = save(chirpline, "{type: digest, degrade: {every: 2}}")
    done = chirpline("run", name, "--frames", 21, "--unpaced", "--set", "spare.degrade.every=4")
    assert "to mode 1: work overran at frame 0" in done.stdout
    assert "spare: overruns: 0; frames shed: 15" in done.stdout
    assert "spare lost 15 of 21 frames" in done.stderr


def test_without_budgets_nothing_changes(chirpline):
    summary = chirpline.json("run", save(chirpline), "--frames", 9, "--set", "work.budget_s=")
    assert summary["results"]["spare"] == summary["results"]["vital"]
    assert "modes" not in summary


@pytest.mark.parametrize(
    ("words", "switches"), [("paced", True), ("paced --unpaced", False), ("off", False)]
)
def test_modes_can_be_turned_off(chirpline, words, switches):
    summary = chirpline.json("run", save(chirpline), "--frames", 9, "--modes", *words.split())
    assert ("modes" in summary) == switches
    assert summary["results"]["spare"]["frames"] == (1 if switches else 9)


def test_pipelines_that_run_together_share_the_mode(chirpline):
    (chirpline.folder / "bulk.yaml").write_text("unpaced: true\nstages: {generate: , discard: }\n")
    words = ["run", save(chirpline), "bulk.yaml", "--set", "p.source.frames=20"]
    assert chirpline(*words).stdout.count("to mode 1: work of p.yaml overran at frame 0") == 2


def test_a_background_that_holds_the_mode_still_ends_with_the_others(chirpline):
    (chirpline.folder / "low.yaml").write_text(
        "stages: {generate: {period_s: 1e-3, frames: 50}, digest: }"
    )
    done = chirpline.json("run", save(chirpline), "low.yaml", "--set", "p.background=true")
    high, low = done["pipelines"].values()
    assert (high["stopped"], low["stopped"]) == (True, False)
    assert low["results"]["digest"]["frames"] + low["shed_frames"] == 50
    assert low["results"]["digest"]["last_time_s"] == pytest.approx(0.049)


def test_the_example_degrades_its_survey(chirpline):
    example = ROOT / "examples" / "modes.pipeline.yaml"
    words = ["--frames", 3, "--unpaced", "--recover-s", 1e6, "--device", "cpu"]
    stages = chirpline.json("run", example, *words)["stages"]
    assert (stages["alarms"]["frames"], stages["points"]["frames"]) == (3, 2)
    assert stages["survey"]["degraded_frames"] == 2


@pytest.mark.parametrize(
    ("degrade", "words"),
    [
        ("4", "expected keys with values"),
        ("{every: 0}", "every"),
        ("{evry: 2}", "did you mean every"),
        ("{seconds: 1}", "expected a live option of spare (it has none)"),
    ],
)
def test_a_bad_way_to_degrade_is_refused(chirpline, degrade, words):
    stages = f"stages:\n  generate:\n  spare: {{type: delay, degrade: {degrade}}}\n  digest:\n"
    (chirpline.folder / "p.yaml").write_text(stages)
    message = chirpline.refuses("run", "p.yaml", "--check")
    assert "p.yaml:3" in message
    assert words in message


def test_metrics_show_the_mode_and_a_signal_ends_it(chirpline):
    overruns = 'chirpline_stage_overruns_total{stage="work"}'
    with served(chirpline, "run", save(chirpline), "--set", "source.period_s=1e-3") as console:
        # Stages are read one after another, so one reading may have the second without the first.
        console.wait(lambda: console.metrics().get(overruns, 0) > 1)
        console.wait(lambda: console.metrics().get("chirpline_shed_frames_total", 0) > 1)
        values = console.metrics()
        summary = console.stop()
    assert values["chirpline_mode"] == values["chirpline_mode_changes_total"] == 1
    assert values['chirpline_mode_seconds_total{mode="1"}'] > 0
    assert values[overruns] > 1
    assert values['chirpline_stage_shed_frames_total{stage="vital"}'] == 0
    assert summary["results"]["spare"]["skipped_frames"] == summary["frames"] - 1
