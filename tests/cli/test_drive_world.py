"""The driving example's world, against closed forms. tests/mock/driver.c drives it by a script."""

import json

import numpy as np
import pytest
from conftest import BUILD, ROOT

PERIOD_S, LAG_S, WHEELBASE_M, REAR_AXLE_M, BRAKING = 1 / 30, 0.03, 0.26, 0.35, 5.0
LIBRARIES = [str(BUILD / "examples/drive.so"), str(BUILD / "mock/driver.so")]
SAVED = {
    "camera": {"type": "write", "output": "camera.npy"},
    "list": {"type": "table", "output": "list.csv"},
}


def write(chirpline, stages, links, **keys):
    text = {"libraries": LIBRARIES, "unpaced": True, "device": "cpu", **keys}
    (chirpline.folder / "p.yaml").write_text(json.dumps({**text, "stages": stages, "links": links}))
    return "run", "p.yaml"


def loop(chirpline, world, script=None, deadline_s=0.025, **keys):
    """By default the script takes a second to reach 2 m/s, and keeps that."""
    ends = SAVED if world.get("sensors") else {name: {"type": "discard"} for name in SAVED}
    stages = {"world": {"sensors": False, **world}, "script": script or {}, **ends}
    links = ["world.camera -> camera", "world.scatterers -> list", "world.camera -> script"]
    links.append({"from": "script", "to": "world", "policy": "feedback"})
    return write(chirpline, stages, links, deadline_s=deadline_s, **keys)


def drive(chirpline, *arguments, **keys):
    return chirpline.json(*loop(chirpline, *arguments, **keys))["results"]["world"]


def table(chirpline, name="list.csv"):
    return np.genfromtxt(chirpline.folder / name, delimiter=",", names=True)


def pictures(chirpline):
    return np.load(chirpline.folder / "camera.npy").reshape(-1, 96, 160, 3)


def plane(items, prefix="", suffix="_m"):
    return items[f"{prefix}x{suffix}"] + 1j * items[f"{prefix}y{suffix}"]


def project(x_m, y_m, z_m=0):
    """Through a pinhole 0.2 m up, which looks down by 0.2 rad."""
    ray = (x_m + 1j * (z_m - 0.2)) * np.exp(0.2j)
    return 80 - 100 * y_m / ray.real, 48 - 100 * ray.imag / ray.real


@pytest.mark.parametrize("deadline_s", [0.01, 0.025, 0.11])
def test_commands_take_effect_after_the_deadline(chirpline, deadline_s):
    found = drive(chirpline, {"duration_s": 1.5}, {"latency_s": 0.5}, deadline_s)
    assert found["mean_delay_s"] == found["worst_delay_s"] == pytest.approx(deadline_s)
    # The lag delays a change of speed by its time constant. The last frame is at 44 periods.
    moving_s = 44 * PERIOD_S - (PERIOD_S + deadline_s + LAG_S)
    assert found["distance_m"] == pytest.approx(2 * (moving_s - 0.5), abs=3e-4)


@pytest.mark.parametrize("deadline_s", [0.02, 0.2])
def test_stopping_distance(chirpline, deadline_s):
    """Coasting takes as long whatever the delay, which only puts the stop off."""
    found = drive(chirpline, {"duration_s": 3}, {"brake_from": 45}, deadline_s)
    stop_m = 2**2 / (2 * BRAKING) + 2 * LAG_S - BRAKING * LAG_S**2 / 2
    assert found["distance_m"] == pytest.approx(2 * (1.5 - 0.5 - LAG_S) + stop_m, abs=3e-4)
    at_rest_s = 46 * PERIOD_S + deadline_s + LAG_S + 2 / BRAKING
    assert found["came_to_rest_s"] == pytest.approx(at_rest_s, abs=PERIOD_S / 8)
    assert found["hardest_braking_m_per_s2"] == pytest.approx(BRAKING, rel=1e-4)
    assert found["final_speed_m_per_s"] == 0


def test_a_paced_run_waits_for_the_commands_latency(chirpline):
    found = drive(chirpline, {"duration_s": 0.3}, {"latency_s": 0.4}, unpaced=False)
    assert found["distance_m"] == 0
    assert found.get("worst_delay_s", 0.4) == pytest.approx(0.4)  # unless none came in time


def test_the_last_command_holds(chirpline):
    assert drive(chirpline, {"duration_s": 2}, {"silent_from": 0})["distance_m"] == 0
    found = drive(chirpline, {"duration_s": 1}, {"silent_from": 1})
    assert found["final_speed_m_per_s"] == pytest.approx(2 * (1 - 2 * PERIOD_S - 0.025 - LAG_S))


@pytest.mark.parametrize("steer_rad", [0.1, -2])
def test_turning_radius(chirpline, steer_rad):
    """Seen from the car, posts circle about the middle of its turn."""
    script = {"steer_rad": steer_rad, "coast_from": 8}
    found = drive(chirpline, {"duration_s": 0.8, "sensors": True}, script)
    radius_m = WHEELBASE_M / np.tan(max(steer_rad, -0.45) + found["steer_bias_rad"])
    items = table(chirpline)
    posts = items[(items["frame"] == 23) & (items["z_m"] == 0)]
    assert len(posts) >= 4
    arms = plane(posts) - (-REAR_AXLE_M + 1j * radius_m)
    expected = -1j * arms * found["final_speed_m_per_s"] / radius_m
    assert abs(plane(posts, "v", "_m_per_s") - expected).max() < 1e-3


def test_the_example_has_true_rates_and_no_two_frames_alike(chirpline):
    example = ROOT / "examples/drive/world.pipeline.yaml"
    chirpline("run", example, "--set", "world.seed=3", "--frames", 150,
              "--set", "film.output=camera.npy", "--set", "list.output=list.csv")  # fmt: skip
    items, errors = table(chirpline), []
    for frame in range(149):
        now, then = items[items["frame"] == frame], items[items["frame"] == frame + 1]
        means = (plane(now, "v", "_m_per_s")[:, None] + plane(then, "v", "_m_per_s")) / 2
        errors += list(abs((plane(then) - plane(now)[:, None]) / PERIOD_S - means).min(axis=1))
    # The rest have gone out of sight.
    assert np.mean(np.array(errors) < 0.03) > 0.95
    assert abs(items["vy_m_per_s"]).max() > 1
    assert abs(plane(items)).max() <= 7
    assert len({picture.tobytes() for picture in pictures(chirpline)}) == 150


def test_the_autopilot_is_brisk_and_safe(chirpline):
    for seed in range(5):
        found = drive(chirpline, {"seed": seed, "autopilot": True})
        assert (found["collisions"], found["lane_departures"]) == (0, 0)
        assert found["distance_m"] > 22
        assert found["least_gap_m"] > 0.1


def test_blind_driving_is_scored(chirpline):
    found = drive(chirpline, {"duration_s": 10})
    assert found["lane_departures"] >= 1
    assert found["greatest_offset_m"] > 0.5
    # At its top speed it catches the lead car before the first bend, and goes through it.
    found = drive(chirpline, {"duration_s": 2.5}, {"coast_from": 1000})
    assert (found["collisions"], found["least_gap_m"]) == (1, 0)
    assert found["final_speed_m_per_s"] == 3


def test_faults(chirpline):
    world = {"duration_s": 0.3, "sensors": True, "fault_s": 0.19}
    unseen = drive(chirpline, {**world, "fault": "radar_blind", "witness_m": 1})
    assert "fault_visible_s" not in unseen

    def sense(fault):
        found = drive(chirpline, {**world, "fault": fault, "witness_m": 3})
        visible_s = found.get("fault_visible_s")
        assert visible_s == (None if fault == "none" else pytest.approx(0.2))
        items = table(chirpline)
        return pictures(chirpline), np.bincount(items["frame"].astype(int), minlength=9), items

    clean, counts, _ = sense("none")
    after = np.arange(9) >= 6
    for fault in "interference", "ghost":
        film, more, items = sense(fault)
        assert np.array_equal(film, clean)
        assert np.array_equal(more, counts + after)
    ghost = items[items["rcs_m2"] == 0.1]
    assert np.diff(abs(plane(ghost)), 2) / PERIOD_S**2 == pytest.approx([13], abs=0.01)
    assert np.array_equal(sense("radar_blind")[1], counts * ~after)
    film, same, _ = sense("camera_blind")
    assert np.array_equal(same, counts)
    assert np.array_equal(film[:6], clean[:6])
    assert film[6:].max() < 50
    assert np.std(film[7].astype(int) - film[6]) > 1


def test_refusals(chirpline):
    assert "deadline_s of at most 2, found 3" in chirpline.refuses(*loop(chirpline, {}, {}, 3))
    links = ["world.camera -> discard", {"from": "world.scatterers", "to": "world"}]
    links[1]["policy"] = "feedback"
    words = write(chirpline, {"world": {}, "discard": {}}, links)
    assert "command: expected a list of steer_rad|" in chirpline.refuses(*words)


def sample(chirpline, **keys):
    stages = {"world_samples": keys, "lane": {"type": "table", "output": "lane.csv"}, **SAVED}
    ends = {"camera": "camera", "sightings": "list", "lane": "lane"}
    chirpline(*write(chirpline, stages, [f"world_samples.{a} -> {b}" for a, b in ends.items()]))
    return pictures(chirpline).astype(float)


def test_the_solid_line_is_where_the_true_lane_projects(chirpline):
    film, errors = sample(chirpline, count=20, things=0), []
    for picture, lane in zip(film, table(chirpline, "lane.csv"), strict=True):
        terms = lane["offset_m"], lane["slope"], lane["curvature_per_m"] / 2
        middle = np.polynomial.Polynomial([*terms, lane["change_per_m2"] / 6])
        x_m = np.linspace(1.5, 0.2, 200)
        line = x_m + 1j * middle(x_m) - 0.225j * np.exp(1j * np.arctan(middle.deriv()(x_m)))
        us, vs = project(line.real, line.imag)
        for v in 50, 60:
            u = np.interp(v + 0.5, vs, us)
            columns = np.arange(int(u) - 5, min(int(u) + 6, 160))
            if len(columns) == 11:
                light = picture[v, columns, 2] ** 2
                paint = np.maximum(light - 0.4 * light.max(), 0)
                errors.append(np.average(columns + 0.5, weights=paint) - u)
    assert len(errors) > 30
    assert abs(np.mean(errors)) < 0.1
    assert np.abs(errors).max() < 0.6


def test_true_boxes_hold_what_things_add_to_the_picture(chirpline):
    empty, film = sample(chirpline, count=80, things=0), sample(chirpline, count=80, things=1)
    seen = table(chirpline)
    seen = seen[(seen["confidence"] == 1) & (seen["x_m"] < 2.5)]
    assert set(seen["kind"]) == {0, 1, 2}
    for it in seen:
        u, v = project(it["x_m"], it["y_m"])
        assert it["left"] < u < it["right"]
        assert abs(v - it["bottom"]) < 0.25 * (it["bottom"] - it["top"])
        changed = abs(film - empty)[int(it["frame"])].max(axis=2) > 2
        # Shadows reach out of the box, but seldom above it.
        top, bottom, left, right = (int(it[side]) for side in ("top", "bottom", "left", "right"))
        assert changed[top : bottom + 1, left : right + 1].mean() > 0.4
        assert np.flatnonzero(changed.any(axis=1))[0] == pytest.approx(it["top"], abs=1.5)
