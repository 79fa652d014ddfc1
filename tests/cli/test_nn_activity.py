"""The shipped activity models, through their pipeline, on people that nothing else has used."""

import csv
import importlib

import pytest
from conftest import ROOT, Command

FOLDER = ROOT / "examples/activity"
MODELS = "float.onnx", "binary.onnx"


@pytest.fixture
def score(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    module = importlib.import_module("score")
    monkeypatch.setattr(module.clips, "CHIRPLINE", str(Command.path))
    return module


@pytest.mark.parametrize("model", MODELS)
def test_nine_windows_in_ten_are_right(score, tmp_path, model):
    answers = score.classify(FOLDER / model, score.clips.draw_clips("test", 4, 2), tmp_path)
    assert len(answers) == 72
    assert score.accuracy(answers) >= 0.9
    assert (FOLDER / model).stat().st_size < 100_000


def test_the_sets_share_no_band_and_no_style(score):
    def bands(part):
        drawn = score.clips.draw_clips(part, 30, 0)
        people = [clip.scene["people"][0] for clip in drawn]
        ranges = [p["position_m"][0] for p in people if "speed_m_per_s" not in p]
        return {
            *(("aspect", round(clip.aspect_deg / 5)) for clip in drawn),
            *(("height", round(person["height_m"] / 0.025)) for person in people),
            *(("speed", round(p["speed_m_per_s"] / 0.05)) for p in people if "speed_m_per_s" in p),
            *(("style", person["style"]) for person in people),
            *(("range", round(range_m / 0.5)) for range_m in ranges),
        }

    train, validation, test = map(bands, ("train", "validation", "test"))
    assert len(train | validation | test) == len(train) + len(validation) + len(test)
    assert ("aspect", 90 / 5) in test


def test_the_example_names_each_activity_in_turn(chirpline):
    outputs = (f"--set={s}.output=out.{end}" for s, end in (("write", "npy"), ("table", "csv")))
    chirpline("run", FOLDER / "pipeline.yaml", "--unpaced", "--device", "cpu", *outputs)
    with (chirpline.folder / "out.csv").open() as file:
        said = {round(float(row["time_s"]), 1): row["label"] for row in csv.DictReader(file)}
    expected = {1: "walk", 5.5: "run", 10: "sit", 12: "still", 14: "fall", 18: "wave"}
    assert {time_s: said[time_s] for time_s in expected} == expected
    assert all(12.5 < time_s < 15.5 for time_s, label in said.items() if label == "fall")
