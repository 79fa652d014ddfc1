"""Noise, fluctuation, clutter and the converter. Every test is seeded, so none fails by chance."""

import os

import numpy as np
import pytest
from scenes import C
from scipy import special, stats
from simulation import (
    BOLTZMANN,
    FMCW,
    GROUND_BASED,
    beat,
    line,
    microvolts,
    pulsed,
    received_w,
    simulate,
    table,
    unmodulated,
)

POINT = [4000.3, 0, 0]
TARGET = {"radar": GROUND_BASED, "pulses": 64, "samples": 200, "targets": [{"position_m": POINT}]}
NOISE = {
    "radar": {**GROUND_BASED, "receivers": 3},
    "pulses": 70,
    "samples": 501,
    "noise_figure_db": 4,
}
NOISE_W = BOLTZMANN * 290 * 10**0.4 * 10e6


def correlation(a, b):
    return abs(np.vdot(a, b)) / (np.linalg.norm(a) * np.linalg.norm(b))


def test_noise_is_white_and_gaussian_at_ktbf(chirpline):
    echoes, result = simulate(chirpline, NOISE)
    assert not result["warnings"]
    unit = echoes.astype(complex) / microvolts(NOISE_W)
    assert stats.kstest(np.abs(unit).ravel() ** 2, "expon").pvalue > 0.001
    assert stats.kstest(np.angle(unit).ravel(), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.001
    others = [np.roll(unit, 1, axis) for axis in range(3)] + [unit.conj()]
    others.append(simulate(chirpline, NOISE, "--seed", 1)[0])
    assert max(correlation(unit, other) for other in others) < 4 / np.sqrt(unit.size)


def test_noise_does_not_depend_on_how_it_is_computed(chirpline):
    expected, _ = simulate(chirpline, NOISE, "--device=cpu", "--threads=1")
    for flag in "--threads=3", "--block-pulses=1", "--block-pulses=33":
        np.testing.assert_array_equal(simulate(chirpline, NOISE, "--device=cpu", flag)[0], expected)
    for level in "plain", "avx2":
        environment = {**os.environ, "CHIRPLINE_SIMD": level}
        found, _ = simulate(chirpline, NOISE, "--device=cpu", env=environment)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("kind", ["pulsed", "fmcw"])
def test_snr_follows_the_radar_equation_and_the_truth(chirpline, tmp_path, record_property, kind):
    if kind == "pulsed":
        scene = {**TARGET, "pulses": 512, "power_w": 1e7, "noise_figure_db": 4}
        shape = pulsed(scene, line(POINT)) * np.sqrt(1e7)
    else:
        scene = {"radar": FMCW, "frames": 64, "power_w": 10, "noise_figure_db": 4}
        scene["targets"] = [{"position_m": [20, 0, 0]}]
        origin = line([0, 0, 0])
        shape = beat(FMCW, np.arange(512) * 40e-6, line([20, 0, 0]), origin, origin) * np.sqrt(10)
    echoes = simulate(chirpline, scene)[0][:, 0]
    gain = np.vdot(shape, echoes) / np.vdot(shape, shape)
    noise = np.mean(np.abs(echoes - gain * shape) ** 2)
    frame = shape[: scene["radar"]["loops"]]
    found_db = 10 * np.log10(np.sum(np.abs(gain * frame) ** 2) / noise)
    expected_db = 10 * np.log10(np.sum(np.abs(frame) ** 2) / microvolts(NOISE_W) ** 2)
    truth = table(tmp_path / "echo.truth.csv")
    record_property("snr_miss_db", float(found_db - expected_db))
    assert found_db == pytest.approx(expected_db, abs=0.2)
    np.testing.assert_allclose(truth["snr_db"], found_db, atol=0.2)
    sample_db = expected_db - 10 * np.log10(np.count_nonzero(frame))
    np.testing.assert_allclose(truth["sample_snr_db"], sample_db, atol=0.01)


@pytest.mark.parametrize("swerling", [1, 2, 3, 4])
def test_swerling_models(chirpline, swerling):
    scene = {
        "radar": {**GROUND_BASED, "loops": 4, "near_range_m": 4100},
        "pulses": 12000,
        "samples": 4,
        "targets": [{"position_m": POINT, "rcs_m2": 3, "swerling": swerling}],
    }
    echoes = simulate(chirpline, scene)[0][:, 0, 0]
    power = np.abs(echoes / pulsed(scene, line(POINT))[:, 0]).reshape(-1, 4) ** 2 / 3
    if swerling in (1, 3):
        np.testing.assert_allclose(power, power[:, :1] * np.ones(4), rtol=1e-4)
        power = power[:, 0]
    draws, order = power.ravel(), 1 if swerling < 3 else 2
    assert stats.kstest(draws, "gamma", (order, 0, 1 / order)).pvalue > 0.001
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 4 / np.sqrt(draws.size)


def clutter_cells(chirpline, **keys):
    """The power of 6000 range cells, each with one scatterer, over what sigma0 predicts."""
    step = C / (2 * 10e6)
    radar = unmodulated(waveform="phase_code", code_phases_deg=[0], pulse_s=2e-7, prf_hz=100)
    size = [6000 * 2 * step, 10]
    surface = {"centre_m": [3000 + size[0] / 2 + step / 2, 0, 0], "size_m": size, "sigma0_db": -20}
    surface |= {"spacing_m": [2 * step, 10], **keys}
    scene = {"radar": radar, "pulses": 1, "samples": 12004, "surfaces": [surface]}
    echoes = simulate(chirpline, scene, "--method=direct")[0][0, 0, 2:12002:2]
    range_m = 3000 + step * (1.5 + 2 * np.arange(6000))
    expected_w = received_w(C / 3e9, range_m, range_m, 0.01 * 2 * step * 10)
    return np.abs(echoes / microvolts(expected_w)) ** 2


def test_rayleigh_clutter(chirpline):
    assert stats.kstest(clutter_cells(chirpline), "expon").pvalue > 0.001


@pytest.mark.parametrize("shape", [0.5, 3])
def test_k_distributed_clutter(chirpline, shape):
    def cdf(x):
        bessel = special.kv(shape, 2 * np.sqrt(shape * x))
        return 1 - 2 * (shape * x) ** (shape / 2) * bessel / special.gamma(shape)

    power = clutter_cells(chirpline, distribution="k", shape=shape)
    assert stats.kstest(power, cdf).pvalue > 0.001
    assert stats.kstest(power, "expon").pvalue < 1e-6


@pytest.mark.parametrize("bits", [4, 8, 12, 16])
@pytest.mark.parametrize("scale", [1.5, 0.6])
def test_quantisation_and_clipping(chirpline, bits, scale):
    exact = pulsed(TARGET, line(POINT))
    full_scale_uv = scale * np.abs(exact).max()
    scene = {**TARGET, "adc": {"bits": bits, "full_scale_uv": full_scale_uv}}
    counts, result = simulate(chirpline, scene)
    top = 2 ** (bits - 1)
    assert result["type"] == ("ci8" if bits <= 8 else "ci16")
    assert result["uv_per_count"] == pytest.approx(full_scale_uv / top)
    expected = np.clip(exact.view(float) * top / full_scale_uv, -top, top - 1)
    # Half a count of rounding, and the echo's own error of -60 dB at most.
    assert np.abs(counts[:, 0].view(float) - expected).max() <= 0.5 + 1e-3 * top
    assert abs(np.mean(counts[:, 0].view(float) - expected)) < 0.1
    assert ["clips" in warning for warning in result["warnings"]] == [True] * (scale < 1)


GROUND = {"centre_m": [4000, 0, 0], "size_m": [900, 600], "spacing_m": 15}
OTHER_RADAR = {"position_m": [9, 0, 0], "chirp_rate_hz_per_s": 10e12, "chirp_period_s": 93e-6}
LEVELS = {
    "target": TARGET,
    "noise": NOISE,
    "fluctuating": {**TARGET, "targets": [{"position_m": POINT, "swerling": 2}]},
    "crowd": {**TARGET, "targets": [{"position_m": [3600 + 7.3 * i, 0, 0]} for i in range(100)]},
    "clutter": {**TARGET, "targets": [], "surfaces": [GROUND]},
    "spiky": {**TARGET, "targets": [], "surfaces": [{**GROUND, "shape": 0.3, "texture_m": 100}]},
    "interferer": {"radar": FMCW, "frames": 8, "interferers": [OTHER_RADAR]},
}


@pytest.mark.parametrize("name", LEVELS)
def test_the_full_scale_fits_the_scene(chirpline, name):
    counts, result = simulate(chirpline, {**LEVELS[name], "adc": {"bits": 12}})
    assert 2048 / 16 < np.abs(counts.view(float)).max() < 2047
    assert not result["warnings"]
