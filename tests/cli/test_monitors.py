"""Monitors in pipelines, the faults that test them, and stages that take every Nth frame."""

import csv

import numpy as np
import pytest
from PIL import Image

WATCHED = """
unpaced: true
frames: 40
stages:
  source: {type: generate, format: cf32, rows: 3, columns: 5, period_s: 0.1}
  spoil: {from_s: 1.95, span_s: 0.7}
  repeats:
  table: {output: verdicts.csv}
"""

SCENE = """
radar: {waveform: fmcw, start_hz: 77e9, chirp_rate_hz_per_s: 30e12, sample_rate_hz: 10e6,
        chirp_period_s: 20e-6, samples: 128, loops: 32, frame_period_s: 0.05, receivers: 2}
frames: 12
power_w: 0.016
noise_figure_db: 14
"""
NEAR = """targets:
  - {position_m: [0.3, 0], velocity_m_per_s: [3, 0], rcs_m2: 10}
  - {position_m: [1.9, 0.4], velocity_m_per_s: [-2, 0], rcs_m2: 100}
  - {position_m: [0.8, -0.4], rcs_m2: 10}
"""
OTHER_RADAR = """interferers:
  - {position_m: [30, 4], eirp_w: 1, chirp_rate_hz_per_s: 10e12, chirp_period_s: 53e-6}
"""


def command(chirpline, text, *settings):
    (chirpline.folder / "p.yaml").write_text(text)
    return ["run", "p.yaml", *(word for setting in settings for word in ("--set", setting))]


def column(chirpline, name):
    with (chirpline.folder / "verdicts.csv").open() as file:
        return [float(row[name]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(("fault", "back"), [("none", 0), ("freeze", 1), ("replay", 7)])
def test_repeated_frames_give_an_alarm_that_holds(chirpline, fault, back, batch):
    words = command(chirpline, WATCHED, f"spoil.fault={fault}")
    summary = chirpline.json(*words, "--batch", batch)
    found = summary["results"]["repeats"]
    assert (found["checks"], found["alarms"], found["measure"]) == (40, back > 0, back)
    assert column(chirpline, "measure") == [0] * 20 + [back] * 20
    assert column(chirpline, "alarm") == [0] * 21 + [back > 0] * 19
    assert len(summary["warnings"]) == (back > 0)
    if back:
        assert found["first_alarm_s"] == pytest.approx(2.2 if batch == 1 else 2.4)


def test_a_paced_alarm_includes_its_latency(chirpline):
    text = WATCHED.replace("  repeats:", "  delay: {seconds: 0.002}\n  repeats:")
    words = command(chirpline, text, "spoil.fault=freeze", "spoil.from_s=0", "source.period_s=1e-3")
    found = chirpline.json(*words, "--no-unpaced", "--frames", 3)["results"]["repeats"]
    assert found["first_alarm_s"] >= 3e-3 + 2e-3


def test_one_bit_makes_a_frame_new_and_zeros_are_no_replay(chirpline):
    frames = np.zeros((2 * 37 * 32, 37), np.float32)
    for bit in range(37 * 32):
        frames[2 * bit].view(np.uint32)[bit // 32] = 1 << bit % 32
    frames = np.stack([frames, np.zeros_like(frames)], -1).view(np.complex64)[..., 0]
    np.save(chirpline.folder / "bits.npy", frames)
    text = "stages: {read: {input: bits.npy, frame_rows: 1}, repeats: {history: 9999}, discard: }"
    found = chirpline.json(*command(chirpline, text), "--unpaced")["results"]["repeats"]
    assert (found["checks"], found["highest_count"]) == (len(frames), 0)


def test_only_a_watch_for_freezing_may_be_thinned(chirpline):
    words = command(chirpline, WATCHED, "spoil.fault=freeze", "repeats.every=3")
    assert "expected at most 1, or this monitor could miss" in chirpline.refuses(*words)
    found = chirpline.json(*words, "--set", "repeats.history=1")["results"]["repeats"]
    assert (found["checks"], found["first_alarm_s"]) == (14, pytest.approx(2.8))
    assert column(chirpline, "frame") == list(range(0, 40, 3))
    assert "every of spoil, repeats takes" in chirpline.refuses(
        *command(chirpline, WATCHED, "spoil.every=2")
    )


@pytest.mark.parametrize(
    ("scene", "alarms"),
    [
        (NEAR, 0),
        (NEAR + "adc: {bits: 12, full_scale_uv: 300}", 0),
        ("adc: {bits: 4, full_scale_uv: 300}", 0),
        (OTHER_RADAR, 1),
    ],
    ids=["strong", "clipping", "coarse", "jammed"],
)
def test_jamming_is_told_from_strong_targets(chirpline, scene, alarms):
    (chirpline.folder / "scene.yaml").write_text(SCENE + scene)
    text = "stages: {simulate: {scene: scene.yaml}, jamming: , discard: }"
    found = chirpline.json(*command(chirpline, text), "--unpaced")["results"]["jamming"]
    assert (found["alarms"], found["highest_count"]) == (alarms, 3 * alarms)


JOINED = """
unpaced: true
frames: 30
stages:
  source: {type: generate, rows: 1, columns: 8, period_s: 0.1}
  spoil: {fault: freeze, from_s: 1}
  good: {type: repeats}
  bad: {type: repeats, history: 1, every: 4}
  first: {type: alarms}
  second: {type: alarms}
  table: {output: verdicts.csv}
links:
  - source -> spoil -> bad
  - source -> first -> second -> table
  - source -> good -> second.b
  - {from: bad, to: first.b, policy: latest}
"""


def test_verdicts_of_any_rate_are_joined(chirpline):
    chirpline(*command(chirpline, JOINED))
    assert column(chirpline, "alarm") == [0] * 20 + [1] * 10
    gap = JOINED.replace("first.b", "first.c")
    assert "first.b is not wired" in chirpline.refuses(*command(chirpline, gap))
    wrong = JOINED.replace("from: bad, to: first.b", "from: spoil, to: first.b")
    assert "verdicts at its input b" in chirpline.refuses(
        *command(chirpline, wrong + "  - bad -> second.c")
    )


@pytest.mark.parametrize(
    ("stage", "words"), [("physics", "expected tracks"), ("jamming", "expected a radar's echoes")]
)
def test_other_input_is_refused(chirpline, stage, words):
    assert words in chirpline.refuses(*command(chirpline, WATCHED.replace("repeats", stage)))


THINNED = """
frames: 50
stages:
  source: {type: generate, format: cf32, rows: 2, columns: 2, period_s: 1e-4}
  left: {type: scale, every: 2}
  right: {type: scale, every: 3}
  add:
  both: {type: digest}
  all: {type: digest}
links:
  - source -> left -> add -> both
  - source -> right -> add.b
  - source -> all
"""


@pytest.mark.parametrize("pace", ["--unpaced", "--no-unpaced"])
def test_thinning_is_no_loss(chirpline, pace):
    summary = chirpline.json(*command(chirpline, THINNED), pace)
    taken = {name: stage["frames"] for name, stage in summary["stages"].items()}
    assert taken == {"source": 50, "left": 25, "right": 17, "add": 9, "both": 9, "all": 50}
    assert summary["dropped_frames"] == summary["unmatched_frames"] == 0
    assert summary["results"]["both"]["skipped_frames"] == 0


def test_what_needs_every_frame_is_not_thinned(chirpline):
    assert "is a source" in chirpline.refuses(*command(chirpline, THINNED, "source.every=2"))
    assert "every" in chirpline.refuses(*command(chirpline, THINNED, "left.every=0"))
    text = "stages: {generate: , scale: {every: 2}, reframe: {rows: 7}, discard: }"
    assert "needs every row" in chirpline.refuses(*command(chirpline, text))


def test_a_picture_of_noise_alone_has_no_contrast(chirpline):
    noise = np.random.default_rng(1).integers(0, 40, (6, 43, 67, 3), np.uint8)
    noise[:3, :20] += 20  # a faint horizon
    noise[4] += 200
    for number, picture in enumerate(noise):
        Image.fromarray(picture).save(chirpline.folder / f"{number}.png")
    text = "stages: {pictures: {input: .}, contrast: , table: {output: verdicts.csv}}"
    chirpline(*command(chirpline, text), "--unpaced")
    assert column(chirpline, "suspect") == [0, 0, 0, 1, 1, 1]
    assert column(chirpline, "alarm") == [0] * 5 + [1]
    assert column(chirpline, "measure")[0] == pytest.approx(4 / 10, rel=0.1)
