"""The echoes stage against `simulate` and against closed forms."""

import json

import numpy as np
import pytest
from conftest import BUILD
from simulation import FMCW, GROUND_BASED, beat, line, save, simulate, table, unmodulated

STEP_S = 1 / 30
ARRAY = {**FMCW, "transmitters": 2, "receivers": 2}
NOISY = {"noise_figure_db": 10, "seed": 5, "power_w": 0.01}


def scatterer(position, velocity=(0, 0, 0), rcs_m2=1, phase_deg=0, radiates=(0, 0, 0)):
    return np.array([*position, *velocity, rcs_m2, phase_deg, *radiates, *[0] * 5], float)


def moving(items, count, first_s=0):
    """Lists of scatterers that keep their velocities."""
    lists = np.array([items] * count)
    lists[..., :3] += lists[..., 3:6] * (first_s + STEP_S * np.arange(count))[:, None, None]
    return lists


def pipeline(chirpline, scene, lists, after=None, links=None, counts=None, **source):
    """The words that run the lists through `echoes`, and by default into echoes.npy."""
    counts = np.full(len(lists), lists.shape[1]) if counts is None else counts
    np.column_stack([counts, lists.reshape(len(lists), -1)]).tofile(chirpline.folder / "lists")
    source = {"input": "lists", "lists": len(lists), "room": lists.shape[1]} | source
    stages = {"scatterers": {"step_s": STEP_S} | source, "echoes": {"scene": "sensor.yaml"}}
    text = {"stages": stages | (after or {"write": {"output": "echoes.npy"}})}
    text |= {"links": links} if links else {}
    (chirpline.folder / "sensor.yaml").write_text(json.dumps(scene))
    (chirpline.folder / "run.yaml").write_text(json.dumps(text))
    return "run", "run.yaml", "--unpaced", "--library", BUILD / "mock/scatterers.so"


def echoes(chirpline, scene, lists, *words, **keys):
    summary = chirpline.json(*pipeline(chirpline, scene, lists, **keys), *words)
    made = np.load(chirpline.folder / "echoes.npy")
    made = made[..., 0] + 1j * made[..., 1] if made.dtype.kind == "i" else made
    return made.reshape(len(made), -1, made.shape[-1]), summary


def middle_s(radar):
    if "prf_hz" in radar:
        return (radar["loops"] - 1) / radar["prf_hz"] / 2
    return (radar["loops"] * radar.get("transmitters", 1) - 1) * radar["chirp_period_s"] / 2


def error_of(made, wanted):
    return np.linalg.norm(made - wanted) / np.linalg.norm(wanted)


FROM_FILE = unmodulated(waveform="file", waveform_file="pulse.npy", pulse_s=None)
SENSORS = {
    "fmcw": {"radar": ARRAY, "antenna": {"pattern": "gaussian", "azimuth_width_deg": 60}},
    "quantised": {
        "radar": {**ARRAY, "sampling": "real"},
        "antenna": {"azimuth_width_deg": 80, "elevation_width_deg": 40, "azimuth_deg": 10},
        "adc": {"bits": 16, "full_scale_uv": 100},
    },
    "coded": {"radar": {**ARRAY, "transmitter_codes": [[1, 1], [1, -1]]}},
    "triangle": {"radar": {**FMCW, "sweep": "triangle"}},
    "lfm": {"radar": GROUND_BASED, "samples": 200},
    "barker": {"radar": unmodulated(waveform="barker", code_length=13), "samples": 200},
    "file": {"radar": FROM_FILE, "samples": 200},
}


@pytest.mark.parametrize("name", SENSORS)
def test_it_gives_the_samples_and_the_noise_that_simulate_does(chirpline, name):
    scene = SENSORS[name] | NOISY
    radar = scene["radar"]
    np.save(chirpline.folder / "pulse.npy", np.exp(0.02j * np.arange(-32, 32) ** 2).astype("c8"))
    range_m, rcs_m2 = (3500, 1e10) if "prf_hz" in radar else (8, 1)
    rng = np.random.default_rng(1)
    items = [
        scatterer(
            range_m * rng.uniform([1, -0.4, -0.1], [1.2, 0.4, 0.1]),
            rng.uniform(-3, 3, 3),
            rcs_m2 * rng.uniform(0.5, 2),
            rng.uniform(-400, 400),
        )
        for _ in range(70)
    ]
    targets = [
        {"position_m": [*s[:3]], "velocity_m_per_s": [*s[3:6]], "rcs_m2": s[6], "phase_deg": s[7]}
        for s in items
    ]
    whole = scene | {"radar": radar | {"frame_period_s": STEP_S}, "frames": 3, "targets": targets}
    wanted, _ = simulate(chirpline, whole, "--method", "direct", "--device", "cpu")
    made, _ = echoes(chirpline, scene, moving(items, 3, middle_s(radar)))
    assert made.shape == wanted.shape
    assert error_of(made, wanted) < 1e-4


def test_a_frame_is_centred_on_its_list_and_follows_the_closed_form(chirpline):
    position, velocity = (6, 1, 0.5), (-3, 1, 0)
    lists = moving([scatterer(position, velocity, 4, 90)], 3)
    made, _ = echoes(chirpline, {"radar": FMCW}, lists)
    in_frame = np.arange(FMCW["loops"]) * FMCW["chirp_period_s"] - middle_s(FMCW)
    sent = np.add.outer(STEP_S * np.arange(3), in_frame).ravel()
    wanted = 2j * beat(FMCW, sent, line(position, velocity), line([0, 0, 0]), line([0, 0, 0]))
    assert error_of(made[:, 0], wanted) < 1e-4


def test_a_scatterer_that_radiates_is_the_interferer_of_a_scene(chirpline):
    other = {"position_m": [20, 2, 0], "velocity_m_per_s": [-4, 0, 0], "eirp_w": 0.1}
    other |= {"chirp_rate_hz_per_s": 10e12, "chirp_period_s": 93e-6}
    whole = {"radar": ARRAY | {"frame_period_s": STEP_S}, "frames": 3, "interferers": [other]}
    wanted, _ = simulate(chirpline, whole, "--device", "cpu")
    item = scatterer([20, 2, 0], [-4, 0, 0], 0, radiates=(0.1, 10e12, 93e-6))
    first_s = middle_s(ARRAY)
    made, _ = echoes(chirpline, {"radar": ARRAY}, moving([item], 3, first_s), first_s=first_s)
    assert error_of(made, wanted) < 1e-3


def test_noise_depends_on_the_frame_and_the_seed_alone(chirpline):
    scene, lists = {"radar": ARRAY} | NOISY, moving([scatterer([5, 0, 0], rcs_m2=0)], 5)
    first, _ = echoes(chirpline, scene, lists, "--threads", 1)
    assert np.array_equal(first, echoes(chirpline, scene, lists, "--threads", 3, "--batch", 2)[0])
    other, _ = echoes(chirpline, scene, lists, "--set", "echoes.seed=6")
    likeness = np.corrcoef(np.concatenate([first, other]).reshape(10, -1))
    assert np.abs(likeness - np.eye(10)).max() < 0.08


def test_absurd_scatterers_are_left_out_and_counted(chirpline):
    good = scatterer([5, 1, 0], [1, 0, 0])
    bad = []
    for column in range(8):
        for value in np.nan, np.inf, -1e300:
            bad.append(good.copy())
            bad[-1][column] = value
    for radiates in (np.inf, 1e12, 1e-4), (1, np.nan, 1e-4), (1, 1e12, -1), (1, 1e12, 1e-300):
        bad.append(scatterer([5, 0, 0], rcs_m2=0, radiates=radiates))
    lists = np.array([[*bad, good]] * 3)
    room = lists.shape[1]
    made, summary = echoes(chirpline, {"radar": ARRAY}, lists, counts=[room, 2**31 - 1, -7])
    wanted, _ = echoes(chirpline, {"radar": ARRAY}, np.array([[good]] * 3), counts=[1, 1, 0])
    assert error_of(made, wanted) < 1e-6
    assert summary["results"]["echoes"] == {"scatterers": 2 * room, "left_out": 2 * len(bad)}
    assert any("left out" in warning for warning in summary["warnings"])


def test_extreme_scatterers_give_finite_samples(chirpline):
    items = [scatterer([0, 0, 0], rcs_m2=1e20), scatterer([1e9, 0, 0], [-1e5, 0, 0])]
    items += [scatterer([0, 0, 0], radiates=(1e15, 1e20, 0))] * 20
    scene = {"radar": ARRAY, "antenna": {"azimuth_width_deg": 60}}
    made, summary = echoes(chirpline, scene, np.array([items]))
    assert np.isfinite(made).all()
    assert summary["results"]["echoes"]["left_out"] == 4


def test_tracks_and_recordings_have_the_times_of_the_lists(chirpline):
    scene = {"radar": ARRAY | {"loops": 32, "frame_period_s": 0.03333}} | NOISY
    after = {"compress": {"window": "hann"}, "doppler": {}, "cfar": {}, "angles": {}, "track": {}}
    after |= {"table": {"output": "tracks.csv"}, "record": {"output": "run.sigmf-meta"}}
    links = ["scatterers -> echoes -> compress -> doppler -> cfar -> angles -> track -> table"]
    links += ["compress -> angles.profiles", "echoes -> record"]
    lists = moving([scatterer([10, 2, 0], [-3, 0, 0], 10)], 12)
    chirpline(*pipeline(chirpline, scene, lists, after, links, first_s=7))
    last = table(chirpline.folder / "tracks.csv")[-1]
    assert (last["frame"], last["time_s"]) == (11, pytest.approx(7 + 11 * STEP_S, abs=1e-8))
    assert [last["x_m"], last["y_m"]] == pytest.approx(lists[-1, 0, :2], abs=0.1)
    assert last["vx_m_per_s"] == pytest.approx(-3, abs=0.2)
    chirpline("detect", "run.sigmf-meta", "-o", "points.csv")
    times_s = np.unique(table(chirpline.folder / "points.csv")["time_s"])
    assert np.diff(times_s) == pytest.approx([STEP_S] * 11, abs=1e-8)


def test_a_recording_of_pulses_keeps_their_pauses(chirpline):
    scene = {"radar": GROUND_BASED, "samples": 200} | NOISY
    lists = moving([scatterer([3500, 0, 0], [-20, 0, 0], 1e10)], 3)
    chirpline(*pipeline(chirpline, scene, lists, {"record": {"output": "run.sigmf-meta"}}))
    chirpline("detect", "run.sigmf-meta", "-o", "points.csv")
    times_s = np.unique(table(chirpline.folder / "points.csv")["time_s"])
    assert np.diff(times_s) == pytest.approx([STEP_S] * 2, abs=1e-8)


@pytest.mark.parametrize("moves", ["radar", "platform"])
def test_a_radar_that_makes_images_cannot_pause(chirpline, moves):
    scene = {"radar": GROUND_BASED | {"frame_period_s": 0.1}, "samples": 200, "frames": 2}
    scene[moves] = scene.get(moves, {}) | {"speed_m_per_s": 100}
    message = chirpline.refuses("simulate", save(chirpline, scene), "-o", "echo.npy")
    assert "frame_period_s: does not apply" in message


@pytest.mark.parametrize(
    ("keys", "source", "message"),
    [
        ({"targets": [{"position_m": [5, 0]}]}, {}, "targets: does not apply"),
        ({"frames": 3}, {}, "frames: does not apply"),
        ({"platform": {"speed_m_per_s": 2}}, {}, "platform: does not apply"),
        ({"radar": FMCW | {"speed_m_per_s": 2}}, {}, "speed_m_per_s does not apply"),
        ({"adc": {"bits": 12}}, {}, "expected a number for full_scale_uv"),
        ({"radar": FMCW | {"frame_period_s": 0.05}}, {}, "a list comes every 0.0333"),
        ({}, {"step_s": 1e-4}, "8 loops take 0.00032 s"),
        ({}, {"step_s": 0}, "steady rate"),
        ({}, {"room": 65537}, "the limit is 65536"),
    ],
)
def test_what_does_not_apply_is_refused(chirpline, keys, source, message):
    lists = moving([scatterer([5, 0, 0])], 1)
    assert message in chirpline.refuses(
        *pipeline(chirpline, {"radar": FMCW} | keys, lists, **source)
    )
