"""The driving example's camera stages, on the simulator's pictures and on some drawn here."""

import json
import sys

import numpy as np
import onnx
import pytest
from conftest import BUILD, ROOT
from onnx import helper, numpy_helper
from PIL import Image

sys.path.append(str(ROOT / "examples/drive"))
import train_score

MODEL, LIBRARY = ROOT / "examples/drive/sightings.onnx", BUILD / "examples/drive.so"
CAMERA = {"type": "pictures", "input": "in*.png"}
DETECTOR = {"infer": {"model": str(MODEL)}, "sightings": {}}
GREEN, CYAN, RED, YELLOW = (40, 230, 110), (0, 240, 255), (240, 40, 40), (255, 235, 0)


def pipeline(chirpline, stages, links=None):
    text = {
        "libraries": [str(LIBRARY), str(BUILD / "mock/driver.so")],
        "stages": stages,
        "links": links or [" -> ".join(stages)],
    }
    (chirpline.folder / "p.yaml").write_text(json.dumps(text))
    return "run", "p.yaml", "--unpaced", "--device", "cpu"


def table(name):
    return {"type": "table", "output": f"{name}.csv"}


def read(chirpline, name):
    return np.genfromtxt(chirpline.folder / f"{name}.csv", delimiter=",", names=True, ndmin=1)


def save(chirpline, pictures):
    for index, picture in enumerate(pictures):
        Image.fromarray(picture.astype(np.uint8)).save(chirpline.folder / f"in{index:02}.png")


def run_on(chirpline, pictures, stages):
    save(chirpline, pictures)
    chirpline(*pipeline(chirpline, {"camera": CAMERA, **stages, "out": table("out")}))
    return read(chirpline, "out")


def middle_m(lane, x_m):
    bend = lane["curvature_per_m"] / 2 + x_m * lane["change_per_m2"] / 6
    return lane["offset_m"] + x_m * (lane["slope"] + x_m * bend)


def project(x_m, y_m, z_m=0):
    """Through a pinhole 0.2 m up, which looks down by 0.2 rad."""
    ray = (x_m + 1j * (z_m - 0.2)) * np.exp(0.2j)
    return 80 - 100 * y_m / ray.real, 48 - 100 * ray.imag / ray.real


def road(radius_m=1e6, offset_m=0.0, light=1.0, painted_m=99.0):
    """A bend to the left with a dashed left line and a shadow, from 16 rays in each pixel."""
    v, u = (np.indices((4 * 96, 4 * 160)) + 0.5) / 4
    ray = (100 + 1j * (48 - v)) * np.exp(-0.2j)
    scale = 0.2 / np.maximum(-ray.imag, 1e-9)
    x_m, y_m = ray.real * scale, (80 - u) * scale
    left_m = radius_m - np.sign(radius_m) * np.hypot(x_m, y_m - offset_m - radius_m)
    paint = (abs(abs(left_m) - 0.225) < 0.0125) & ((left_m < 0) | (x_m % 0.4 < 0.25))
    levels = np.where(paint & (x_m < painted_m), 220, 80) * np.where(y_m > 0.6 - x_m, 0.6, 1)
    return (light * levels).reshape(96, 4, 160, 4, 1).mean((1, 3)).repeat(3, 2)


def blanks():
    """A covered lens, a dazzled one, and noise."""
    random = np.random.default_rng(0)
    shape = 96, 160, 3
    return random.normal(20, 3, shape), np.full(shape, 255), random.integers(0, 256, shape)


def test_lanes_follow_tight_bends_in_any_light(chirpline):
    cases = [(3, 0.05, 1), (-3, -0.1, 0.4), (3, -0.12, 0.4), (-3, 0.1, 1.1), (1e6, 0.15, 1)]
    lanes = run_on(chirpline, [road(*case) for case in cases], {"lanes": {}})
    for lane, (radius_m, offset_m, light) in zip(lanes, cases, strict=True):
        assert lane["confidence"] > 0.9
        assert lane["reach_m"] > (2 if light >= 1 else 1.5)
        assert lane["offset_m"] == pytest.approx(offset_m, abs=0.01)
        bend_m = radius_m * (1 - np.sqrt(1 - (2 / radius_m) ** 2))
        assert middle_m(lane, 2) == pytest.approx(offset_m + bend_m, abs=0.05)


def test_lanes_claim_only_what_they_see(chirpline):
    lanes = run_on(chirpline, [road(painted_m=1), *blanks(), road(light=0.5)], {"lanes": {}})
    assert 0.9 < lanes["reach_m"][0] < 1.05
    assert not any(lanes[name][1:-1].any() for name in lanes.dtype.names[2:])
    assert lanes["confidence"][-1] == 1


def test_lanes_are_found_among_traffic(chirpline):
    stages = {"samples": {"type": "world_samples", "seed": 3, "count": 150}, "lanes": {}}
    stages |= {"found": table("found"), "true": table("true"), "discard": {}}
    links = ["samples -> lanes -> found", "samples.lane -> true", "samples.sightings -> discard"]
    chirpline(*pipeline(chirpline, stages, links))
    found, true = read(chirpline, "found"), read(chirpline, "true")
    assert np.mean(abs(found["offset_m"] - true["offset_m"]) < 0.01) > 0.97
    far = found["reach_m"] > 2
    assert far.mean() > 0.95
    assert np.mean(abs(middle_m(found, 2) - middle_m(true, 2))[far] < 0.05) > 0.98


def test_the_network_finds_what_is_near_on_an_unseen_seed(chirpline, monkeypatch):
    monkeypatch.setattr(train_score, "CHIRPLINE", str(chirpline.path))
    bands = train_score.measure(MODEL, LIBRARY, 5, 300, chirpline.folder)
    for band, recall in (bands[0], 0.95), (bands[1], 0.8):
        assert sum(band.objects) > 40
        assert sum(band.found) > recall * sum(band.objects)
        assert band.false < 0.04 * len(band.misses_m)
        assert band.covered > 0.85 * len(band.misses_m)
    assert MODEL.stat().st_size < 60_000


def test_the_network_sees_nothing_near_on_an_empty_road(chirpline):
    stages = {**DETECTOR, "out": table("out")}
    source = {"samples": {"type": "world_samples", "seed": 6, "count": 150, "things": 0}}
    ends = {"a": {"type": "discard"}, "b": {"type": "discard"}}
    links = [" -> ".join(source | stages), "samples.sightings -> a", "samples.lane -> b"]
    chirpline(*pipeline(chirpline, source | stages | ends, links))
    assert not (read(chirpline, "out")["x_m"] < 3).any()
    assert not len(run_on(chirpline, blanks()[:2], DETECTOR))


def fixed_grid(chirpline, cells):
    """A model that gives these cells for any picture: (row, column, logit, x_m, y_m, doubt)."""
    grid = np.zeros((1, 12, 9, 20), np.float32)
    grid[0, 0] = -9
    for row, column, logit, x_m, y_m, doubt in cells:
        u, v = project(x_m, y_m)
        pixels = np.array([u - 5, v - 10, u + 5, v, u, v]) - [8 * column + 4, 8 * row + 28] * 3
        grid[0, :, row, column] = logit, 0, 1, 0, *np.arcsinh(pixels / 4), np.log(0.1), doubt
    constants = {"zero": np.float32(0), "cells": grid}
    nodes = [
        helper.make_node("ReduceMax", ["picture"], ["most"]),
        helper.make_node("Mul", ["most", "zero"], ["nothing"]),
        helper.make_node("Add", ["nothing", "cells"], ["grid"]),
    ]
    ends = ("picture", [1, 96, 160, 3]), ("grid", grid.shape)
    ports = [[helper.make_tensor_value_info(name, 1, shape)] for name, shape in ends]
    stored = [numpy_helper.from_array(np.asarray(it), name) for name, it in constants.items()]
    graph = helper.make_graph(nodes, "fixed", *ports, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
    onnx.save(model, chirpline.folder / "fixed.onnx")
    return {"infer": {"model": "fixed.onnx"}, "sightings": {}}


def test_sightings_are_one_for_each_object_and_nearest_first(chirpline):
    twice = [(1, 6, 5, 2, 0.5, -3), (1, 7, 5, 2, 0.5, -3)]
    unsure, vague, broken = (2, 2, 0, 1, 0.6, -3), (1, 17, 5, 2, -1.2, 1), (2, 9, 5, 1, 0, np.nan)
    stages = fixed_grid(chirpline, [*twice, (2, 12, 3, 1, -0.2, -3), unsure, vague, broken])
    seen = run_on(chirpline, [road()], stages)
    assert seen["x_m"] == pytest.approx([1, 2], abs=1e-3)
    assert seen["y_m"] == pytest.approx([-0.2, 0.5], abs=1e-3)
    assert seen["confidence"] == pytest.approx(1 / (1 + np.exp([-3, -5])), abs=1e-4)
    assert list(seen["kind"]) == [1, 1]
    assert seen["bottom"][0] == pytest.approx(project(1, -0.2)[1], abs=1e-3)
    assert 0 < 3 * seen["position_error_m"][0] < seen["position_error_m"][1]


def test_the_display_draws_what_is_fresh(chirpline):
    """The sightings end after the first frame, the track stays, and the driver comes to brake."""
    save(chirpline, [road()] * 15)
    rows = [f"{frame},{frame / 30},1.5,0.6" for frame in range(15)]
    (chirpline.folder / "points.csv").write_text("\n".join(["frame,time_s,x_m,y_m", *rows]))
    stages = {
        "camera": CAMERA,
        "once": {"type": "pictures", "input": "in00.png"},
        "points": {"input": "points.csv", "position_error_m": 0.01},
        "script": {"steer_rad": 0.45, "brake_from": 10},
        "write": {"output": "shown.npy"},
        **{name: {} for name in ("lanes", "track", "overlay", "gauges")},
        **fixed_grid(chirpline, [(2, 12, 5, 1, -0.1, -3)]),
    }
    links = ["camera -> overlay -> gauges -> write", "camera -> lanes", "camera -> script"]
    links += ["once -> infer -> sightings", "points -> track"]
    latest = {"lanes": "overlay.lane", "sightings": "overlay.sightings"}
    latest |= {"track": "overlay.tracks", "script": "gauges.command"}
    links += [{"from": source, "to": port, "policy": "latest"} for source, port in latest.items()]
    chirpline(*pipeline(chirpline, stages, links))
    first, *_, last = np.load(chirpline.folder / "shown.npy").reshape(15, 288, 480, 3)

    def shows(picture, colour, *point_m):
        u, v = (round(3 * pixels) for pixels in project(*point_m))
        return (picture[v - 1 : v + 2, u - 1 : u + 2] == colour).all(2).any()

    assert (last[-3:, 60:210] == road().astype(np.uint8)[-1, 20:70].repeat(3, 0)).all()
    assert shows(last, GREEN, 0.7, 0.225)
    assert shows(last, CYAN, 1.5, 0.6, 0.06)
    assert shows(first, YELLOW, 1, -0.1)
    assert not (last == YELLOW).all(2).any()
    steer_left, pedal_up, pedal_down = (15, 60), (31, 150), (31, 60)
    assert tuple(last[steer_left]) == CYAN
    assert (tuple(first[pedal_up]), tuple(last[pedal_down])) == (GREEN, RED)


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ("lanes", ["160 x 96", "found 320 x 240", "car.h"]),
        ("sightings", ["108 x 20 f32", "`infer`", "train_sightings.py"]),
    ],
)
def test_other_pictures_are_refused_with_advice(chirpline, stage, words):
    save(chirpline, [np.zeros((240, 320, 3))])
    message = chirpline.refuses(*pipeline(chirpline, {"camera": CAMERA, stage: {}, "discard": {}}))
    assert all(word in message for word in words), message
