"""Scenes at the edges of what the simulator's methods and checks cover."""

import numpy as np
import pytest
from scenes import signal_to_error_db
from simulation import FMCW, GROUND_BASED, simulate, table, unmodulated

CLUTTER = {"centre_m": [3600, 0], "size_m": 300, "spacing_m": 10}


def test_a_platform_keeps_its_heading_while_it_rests(chirpline, tmp_path):
    times = np.arange(31) / 10
    fixes = "".join(f"{t},0,{np.clip(t - 1, 0, 1)},0\n" for t in times)
    (tmp_path / "rail.csv").write_text("time_s,x_m,y_m,z_m\n" + fixes)
    scene = {"radar": {**FMCW, "loops": 1, "frame_period_s": 0.05}, "frames": 59}
    scene |= {"platform": {"trajectory": "rail.csv"}, "antenna": {"azimuth_width_deg": 60}}
    echoes, _ = simulate(chirpline, scene | {"targets": [{"position_m": [0, 10]}]})
    navigation = table(tmp_path / "echo.nav.csv")
    assert navigation["yaw_deg"] == pytest.approx(90)
    assert navigation["y_m"][41:] == pytest.approx(1, abs=1e-9)
    assert np.abs(echoes).min() > 0


@pytest.mark.parametrize(
    "code",
    [
        {"waveform": "barker", "code_length": 13, "pulse_s": 1.41421356e-6},
        {"waveform": "mls", "code_length": 127, "pulse_s": 14.321e-6},
    ],
)
def test_chips_that_are_no_fraction_of_a_sample(chirpline, code):
    scene = {"radar": unmodulated(**code), "pulses": 16, "samples": 220, "surfaces": [CLUTTER]}
    scene["platform"] = {"velocity_m_per_s": [900, 0]}
    found, result = simulate(chirpline, scene, "--method", "fft")
    measured_db = signal_to_error_db(found, simulate(chirpline, scene, "--method", "direct")[0])
    assert measured_db > 40
    assert result["accuracy_db"] == pytest.approx(measured_db, abs=3)


def test_an_accuracy_out_of_reach_gets_a_warning(chirpline):
    radar = unmodulated(waveform="mls", code_length=8191, pulse_s=1333.33e-6, prf_hz=100)
    scene = {"radar": radar, "pulses": 1, "samples": 14000, "targets": [{"position_m": [3300, 0]}]}
    (warning,) = simulate(chirpline, scene, "--method", "fft")[1]["warnings"]
    assert "direct is exact" in warning


def warnings_of(chirpline, **keys):
    scene = {"radar": GROUND_BASED, "pulses": 5, "samples": 200, **keys}
    return "".join(simulate(chirpline, scene)[1]["warnings"])


def test_clutter_whose_speeds_alias(chirpline):
    assert "aliases" in warnings_of(
        chirpline, surfaces=[CLUTTER | {"velocity_spread_m_per_s": 300}]
    )


def test_a_target_that_appears_for_the_last_pulse(chirpline):
    assert not warnings_of(chirpline, targets=[{"position_m": [3300, 0], "appear_s": 4 / 4000}])


def test_a_repeating_target_is_followed_to_the_end(chirpline):
    stops = [{"time_s": 0, "position_m": [3300, 0]}, {"time_s": 1e-3, "position_m": [3301, 0]}]
    keys = {"targets": [{"waypoints": stops, "repeat": True}], "pulses": 4000}
    assert "receive window" in warnings_of(
        chirpline, platform={"velocity_m_per_s": [350, 0]}, **keys
    )
