"""The driving example's whole loop. bench/drive.py scores it on a hundred seeds."""

import json
import os
import re
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "drive"
SANITIZED = bool(os.environ.get("CHIRPLINE_SANITIZED"))
SHORT_S = 0.4 if SANITIZED else 3  # for what needs no particular event
LOG_COMMANDS = {"commands.type": "table", "commands.output": "commands.jsonl"}

long_drive = pytest.mark.skipif(SANITIZED, reason="shorter drives run the same code")


def sets(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def drive(chirpline, seed, duration_s, settings=None, *flags):
    settings = {"world.seed": seed, "world.duration_s": duration_s, **(settings or {})}
    return chirpline.json("run", EXAMPLE / "pipeline.yaml", "--unpaced", *sets(settings), *flags)


def autopilot(chirpline, seed, duration_s):
    settings = {"world.seed": seed, "world.duration_s": duration_s, "world.sensors": "false"}
    settings |= {"film.type": "discard", "film.output": "", "list.output": "scatterers.csv"}
    summary = chirpline.json("run", EXAMPLE / "world.pipeline.yaml", *sets(settings))
    return summary["results"]["world"]


def commands(chirpline):
    return (chirpline.folder / "commands.jsonl").read_text()


def is_unharmed(world):
    return world["collisions"] == world["lane_departures"] == 0


@long_drive
@pytest.mark.parametrize(
    ("seed", "settings"),
    [(0, {}), (1, {}), (2, {"sightings.min_confidence": 1})],
    ids=["0", "1", "radar_alone"],
)
def test_it_drives_safely_and_keeps_up(chirpline, seed, settings):
    results = drive(chirpline, seed, 12, settings)["results"]
    assert list(chirpline.folder.iterdir()) == []
    assert is_unharmed(results["world"])
    assert results["alarms"]["alarms"] == 0
    assert results["world"]["distance_m"] > 0.8 * autopilot(chirpline, seed, 12)["distance_m"]


def test_neither_workers_nor_overruns_change_an_unpaced_run(chirpline):
    first = drive(chirpline, 3, SHORT_S, LOG_COMMANDS, "--threads", 1)
    first_commands = commands(chirpline)
    second = drive(chirpline, 3, SHORT_S, {**LOG_COMMANDS, "lanes.budget_s": 1e-9}, "--threads", 2)
    assert commands(chirpline) == first_commands
    assert second["results"] == first["results"]
    assert first["results"]["world"]["distance_m"] > 0


def test_an_overrun_sheds_the_network_and_the_display_and_the_car_drives_on(chirpline):
    settings = {"lanes.budget_s": 1e-9}
    summary = drive(chirpline, 3, SHORT_S, settings, "--modes", "on", "--recover-s", 1e6)
    frames = {name: stage["frames"] for name, stage in summary["stages"].items()}
    assert frames["control"] == frames["agreement"] == round(30 * SHORT_S)
    assert max(frames["detector"], frames["overlay"]) <= 4
    assert is_unharmed(summary["results"]["world"])


@pytest.mark.parametrize("sensor", ["camera"] if SANITIZED else ["camera", "radar"])
def test_it_stops_in_its_lane_on_an_alarm_and_stays_there(chirpline, sensor):
    from_s, duration_s = (0.2, 0.8) if SANITIZED else (2.5, 4.5)
    settings = {**LOG_COMMANDS, f"{sensor}.fault": "freeze", f"{sensor}.from_s": from_s}
    results = drive(chirpline, 0, duration_s, settings)["results"]
    world, alarm_s = results["world"], results["control"]["fault_s"]
    assert from_s < alarm_s < from_s + 0.15
    assert is_unharmed(world)
    assert alarm_s < world["came_to_rest_s"] < alarm_s + 1
    assert world["final_speed_m_per_s"] == 0
    for command in map(json.loads, commands(chirpline).splitlines()):
        assert command["fault"] == (command["time_s"] > alarm_s - 1e-6)


@long_drive
def test_it_stops_in_its_lane_when_it_loses_sight_of_it(chirpline):
    settings = {"world.fault": "camera_blind", "world.fault_s": 2.5}
    results = drive(chirpline, 0, 4.5, settings)["results"]
    world = results["world"]
    assert 2.5 < results["control"]["fault_s"] < 3.1
    assert is_unharmed(world)
    assert 2.5 < world["came_to_rest_s"] < 3.7
    assert world["final_speed_m_per_s"] == 0


@long_drive
def test_a_replayed_lane_is_taken_back_at_the_alarm(chirpline):
    """Here the replayed lane starts where the true one is, and bends another way."""
    settings = {"camera.fault": "replay", "camera.from_s": 6}
    world = drive(chirpline, 4, 7.2, settings)["results"]["world"]
    assert world["final_speed_m_per_s"] == 0
    assert world["greatest_offset_m"] < 0.05


@long_drive
def test_a_faded_echo_is_no_alarm(chirpline):
    results = drive(chirpline, 90, 1)["results"]
    assert results["agreement"]["highest_count"] > 0
    assert results["alarms"]["alarms"] == 0


@long_drive
def test_late_commands_do_harm(chirpline):
    world = drive(chirpline, 0, 12, {}, "--deadline-s", 2)["results"]["world"]
    assert world["mean_delay_s"] == pytest.approx(2)
    assert not is_unharmed(world)


def test_a_recorded_drive_gives_the_same_commands_without_the_world(chirpline):
    logs = {
        "camera_log.type": "write",
        "camera_log.output": "cam.png",
        "radar_log.type": "record",
        "radar_log.output": "run.sigmf-meta",
    }
    drive(chirpline, 4, SHORT_S, {**LOG_COMMANDS, **logs})
    inputs = {"camera.input": ".", "radar.input": "run.sigmf-meta"}
    played = chirpline("run", EXAMPLE / "real-car.pipeline.yaml", "--unpaced", *sets(inputs))
    assert played.stdout == commands(chirpline)
    assert len(played.stdout.splitlines()) == round(30 * SHORT_S)
    assert "detector was too slow" not in played.stderr


def test_the_real_car_has_the_settings_that_were_scored():
    def stages(name):
        text = (EXAMPLE / name).read_text().partition("\nstages:")[2].partition("\nlinks:")[0]
        return dict(re.findall(r"^  (\w+):(.*(?:\n    .*)*)", text, re.MULTILINE))

    simulated, real = stages("pipeline.yaml"), stages("real-car.pipeline.yaml")
    assert {name for name in real if real[name] != simulated[name]} == {
        "camera",
        "radar",
        "commands",
    }


def test_only_pixels_and_samples_leave_the_simulation(chirpline):
    plan = chirpline("run", EXAMPLE / "pipeline.yaml", "--check").stdout
    links = re.findall(r"^  ((?:world|echoes)\S*) -> (\S+): (\w+)", plan, re.MULTILINE)
    assert sorted(links) == [
        ("echoes", "radar", "ci16"),
        ("world.camera", "camera", "u8"),
        ("world.scatterers", "echoes", "f64"),
    ]
    for source in EXAMPLE.glob("*.[ch]"):
        assert source.name.startswith("world") or '"world.h"' not in source.read_text()
