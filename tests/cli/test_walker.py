"""Simulated people, as radars see them. tests/unit/test_person.c checks their skeletons."""

import numpy as np
import pytest
from scenes import C, signal_to_error_db
from simulation import CROWDED, microvolts, received_w, save, simulate, table

PRF_HZ = 2000
RADAR = {"carrier_hz": 10e9, "sample_rate_hz": 1e6, "prf_hz": PRF_HZ, "pulse_s": 4e-6}
RADAR |= {"chirp_rate_hz_per_s": 1e11, "near_range_m": 2900, "loops": 20}
WAVELENGTH_M = C / 10e9
AWAY = {"position_m": [3000, 0, -1]}


def scene_of(seconds=4, **person):
    return {"radar": RADAR, "duration_s": seconds, "samples": 4, "people": [AWAY | person]}


def spectrogram(chirpline, scene, segment):
    """The power of one sample of each pulse, as [time][frequency], and the frequencies in Hz."""
    signal = simulate(chirpline, scene)[0][:, 0, 2]
    rows = np.lib.stride_tricks.sliding_window_view(signal, segment)[::20] * np.hanning(segment)
    return abs(np.fft.fft(rows, 2048)) ** 2, np.fft.fftfreq(2048, 1 / PRF_HZ)


@pytest.mark.parametrize("aspect_deg", [0, 60, 135])
def test_the_trunk_has_the_doppler_of_its_speed(chirpline, aspect_deg):
    scene = scene_of(activity="walk", speed_m_per_s=1.3, heading_deg=180 - aspect_deg)
    power, hz = spectrogram(chirpline, scene, 2048)
    expected_hz = 2 * 1.3 * np.cos(np.radians(aspect_deg)) / WAVELENGTH_M
    assert hz[power.mean(0).argmax()] == pytest.approx(expected_hz, abs=2)


@pytest.mark.parametrize(("height_m", "speed"), [(1.5, 1.5), (1.9, 1.0)])
def test_cadence_and_the_speed_of_the_feet(chirpline, height_m, speed):
    scene = scene_of(activity="walk", speed_m_per_s=speed, height_m=height_m, heading_deg=180)
    power, hz = spectrogram(chirpline, scene, 256)
    fastest = np.where(power > power.max() / 300, hz, 0).max(1) * WAVELENGTH_M / 2
    assert fastest.max() == pytest.approx(1.5 * speed / 0.55, rel=0.06)
    rhythm = abs(np.fft.rfft(fastest - fastest.mean(), 10000))
    stride_m = 1.346 * np.sqrt(speed * 0.491 * height_m)
    assert rhythm.argmax() / 100 == pytest.approx(2 * speed / stride_m, rel=0.02)


def test_the_mean_power_is_that_of_the_cross_section(chirpline):
    echoes, _ = simulate(chirpline, scene_of(activity="run", rcs_m2=3, style=5))
    expected = microvolts(received_w(WAVELENGTH_M, 3006, 3006, 3)) ** 2
    assert np.mean(abs(echoes[:, 0, 2]) ** 2) == pytest.approx(expected, rel=0.25)


def test_the_truth_has_each_person_once_after_the_targets(chirpline):
    scene = scene_of(3, activity="fall", start_s=1, duration_s=0.8, topple_deg=90, height_m=2)
    scene["people"].append(AWAY | {"activity": "walk", "speed_m_per_s": 1.2, "appear_s": 2})
    _, summary = simulate(chirpline, scene | {"targets": [AWAY]})
    truth = table(chirpline.folder / "echo.truth.csv")
    point, faller, walker = (truth[truth["target"] == i] for i in range(3))
    assert (len(truth), len(point), len(faller), len(walker)) == (700, 300, 300, 100)
    assert summary["scatterers"] == 33
    height = faller["world_z_m"] + 1
    assert height[faller["time_s"] < 1] == pytest.approx(2 * 0.667, abs=0.01)
    assert height[faller["time_s"] > 1.8] == pytest.approx(2 * 0.139, abs=0.01)
    assert faller["world_y_m"][-1] == pytest.approx(2 * 0.628, abs=0.01)
    assert walker["velocity_m_per_s"] == pytest.approx(1.2, abs=0.01)


@pytest.mark.parametrize("name", CROWDED)
def test_every_kind_of_radar(chirpline, name):
    """Blocks change nothing, methods agree, and the echo is the sum of those of two groups."""
    scene = CROWDED[name]
    whole, _ = simulate(chirpline, scene, "--method", "direct")
    cut, _ = simulate(chirpline, scene, "--method", "direct", "--block-pulses", 5)
    assert np.array_equal(cut, whole)
    assert signal_to_error_db(simulate(chirpline, scene, "--method", "fft")[0], whole) > 40
    alone = scene | {"people": scene["people"][:1], "targets": [], "surfaces": []}
    parts = [
        simulate(chirpline, part, "--method", "direct")[0]
        for part in (alone, scene | {"people": scene["people"][1:]})
    ]
    assert abs(parts[0]).max() > 0.01 * abs(whole).max()
    assert signal_to_error_db(sum(parts), whole) > 90


def test_ranks_make_the_same_files(chirpline, mpirun):
    simulate(chirpline, CROWDED["FMCW"], "--device", "cpu")
    mpirun(2, "simulate", "scene.yaml", "-o", "ranks.npy", "--device", "cpu")
    for ending in "npy", "truth.csv":
        files = (chirpline.folder / f"{name}.{ending}" for name in ("echo", "ranks"))
        assert len({file.read_bytes() for file in files}) == 1


def test_limbs_that_alias_are_warned_of_and_the_converter_fits(chirpline):
    scene = scene_of(1, activity="run", speed_m_per_s=9) | {"adc": {"bits": 12}}
    done = chirpline("simulate", save(chirpline, scene), "-o", "echo.npy")
    assert "target 0 aliases in Doppler" in done.stderr
    assert 500 < abs(np.load(chirpline.folder / "echo.npy")).max() < 2047


@pytest.mark.parametrize(
    ("person", "words"),
    [
        ({}, "activity"),
        ({"activity": "dance"}, "dance"),
        ({"activity": "walk", "height_m": 175}, "height_m"),
        ({"activity": "walk", "speed_m_per_s": 5}, "at most 3 m/s"),
        ({"activity": "run", "speed_m_per_s": 0.5}, "at least 1 m/s"),
        ({"activity": "sit", "speed_m_per_s": 1}, "does not apply"),
        ({"activity": "wave", "topple_deg": 1}, "does not apply"),
        ({"activity": "stand", "start_s": 1}, "does not apply"),
        ({"activity": "stand", "appear_s": 2, "vanish_s": 1}, "after appear_s"),
    ],
)
def test_impossible_people(chirpline, person, words):
    message = chirpline.refuses("simulate", save(chirpline, scene_of(**person)), "-o", "echo.npy")
    assert words in message
    assert "scene.yaml:1" in message
