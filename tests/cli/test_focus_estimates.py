"""What focusing measures from the echoes, and what it says about the radar file."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import (
    AIRBORNE,
    SPACEBORNE,
    Radar,
    Response,
    clutter,
    echoes,
    focus,
    leakage,
    noise,
    signal_to_error_db,
)


def scattered(radar, shape, beam_hz, count=3, seed=0):
    """Points whose whole echoes are recorded."""
    places = np.random.default_rng(seed).uniform((0.42, 0.1), (0.58, 0.45), (count, 2)) * shape
    points = [radar.point(*place) for place in places]
    return points, echoes(radar, shape, points, beam_hz)


@pytest.mark.parametrize(
    ("radar", "beam_hz"),
    [
        (AIRBORNE, 300),
        (replace(AIRBORNE, doppler_centroid_hz=199), 300),
        (replace(AIRBORNE, doppler_centroid_hz=-450), 150),
        (AIRBORNE.squinted(20), 280),
        (replace(SPACEBORNE, doppler_centroid_hz=900), 1000),
        (replace(SPACEBORNE, doppler_centroid_hz=-16000), 1000),
    ],
)
@pytest.mark.parametrize("noise_level", [0, 3])
def test_centroid_of_points(chirpline, radar, beam_hz, noise_level):
    shape = 900, 800
    raw = scattered(radar, shape, beam_hz)[1] + noise_level * noise(shape, 1)
    _, result = focus(chirpline, raw, radar, doppler_centroid_hz="auto")
    error_hz = result["doppler_centroid_hz"] - radar.doppler_centroid_hz
    assert abs(error_hz) < 0.03 * radar.prf_hz
    assert result["warnings"] == []


@pytest.mark.parametrize("centroid_hz", [-1500, 0, 930])
def test_centroid_of_featureless_ground(chirpline, centroid_hz):
    radar = replace(AIRBORNE, doppler_centroid_hz=centroid_hz)
    _, result = focus(chirpline, clutter(radar, (1024, 1024), 4), radar, doppler_centroid_hz="auto")
    assert result["doppler_centroid_hz"] == pytest.approx(centroid_hz, abs=2)
    assert result["measured"]["ambiguity_method"] == "wavelength diversity"
    assert result["warnings"] == []


def test_noise_gives_zero_centroid_and_says_so(chirpline):
    _, result = focus(chirpline, noise((800, 600), 5), SPACEBORNE, doppler_centroid_hz="auto")
    assert result["doppler_centroid_hz"] == 0
    assert "flat" in "".join(result["warnings"])
    assert focus(chirpline, noise((800, 600), 5), AIRBORNE.squinted(9))[1]["warnings"] == []


def test_silence_gives_a_black_image_and_says_so(chirpline):
    raw = np.zeros((100, 300), np.complex64)
    image, result = focus(chirpline, raw, AIRBORNE, "--autofocus", doppler_centroid_hz="auto")
    assert not image.pixels.any()
    assert "no signal" in result["warnings"][0]


@pytest.mark.parametrize("strength", [1e-15, 1e15])
def test_units_of_the_samples_do_not_matter(chirpline, strength):
    radar = AIRBORNE.squinted(6)
    raw = scattered(radar, (800, 600), 300)[1] * np.float32(strength)
    _, result = focus(chirpline, raw, radar, "--autofocus", doppler_centroid_hz="auto")
    assert result["doppler_centroid_hz"] == pytest.approx(radar.doppler_centroid_hz, abs=5)
    assert result["warnings"] == []


@pytest.mark.parametrize("error_hz", [120, -400, 800])
def test_contradicted_centroid_is_used_with_a_warning(chirpline, error_hz):
    radar = AIRBORNE.squinted(5)
    given_hz = radar.doppler_centroid_hz + error_hz
    raw = scattered(radar, (900, 600), 300)[1]
    image, result = focus(chirpline, raw, radar, doppler_centroid_hz=given_hz)
    assert image.meta["doppler_centroid_hz"] == given_hz
    (warning,) = result["warnings"]
    assert "doppler_centroid_hz" in warning


def test_contradicted_chirp_sign_gets_a_warning(chirpline):
    raw = scattered(AIRBORNE, (900, 600), 300, count=12)[1] + 2 * noise((900, 600), 6)
    _, result = focus(chirpline, raw, AIRBORNE, chirp_rate_hz_per_s=-50e12)
    (warning,) = result["warnings"]
    assert "chirp_rate_hz_per_s = 5e+13" in warning


@pytest.mark.parametrize(
    ("radar", "beam_hz", "factor"),
    [
        (AIRBORNE, 300, 1.03),
        (AIRBORNE.squinted(10), 300, 0.9),
        (replace(SPACEBORNE, doppler_centroid_hz=-7056), 1000, 1.02),
        (SPACEBORNE, 1000, 1.0),
    ],
)
def test_autofocus_finds_the_speed(chirpline, radar, beam_hz, factor):
    points, raw = scattered(radar, (1000, 800), beam_hz)
    raw += noise(raw.shape, 7)
    image, result = focus(
        chirpline, raw, radar, "--autofocus", speed_m_per_s=factor * radar.speed_m_per_s
    )
    assert result["warnings"] == []
    assert result["speed_m_per_s"] == pytest.approx(radar.speed_m_per_s, rel=3e-4)
    brightest = image.point(*np.unravel_index(np.abs(image.pixels).argmax(), image.pixels.shape))
    assert min(abs(brightest[1] - point[1]) for point in points) < image.meta["range_step_m"]
    widths, _ = Response(image, radar, brightest).cuts(beam_hz)
    assert widths == pytest.approx((1, 1), abs=0.03)


def test_autofocus_keeps_the_speed_on_featureless_ground(chirpline):
    _, result = focus(chirpline, clutter(AIRBORNE, (1024, 600), 8), AIRBORNE, "--autofocus")
    assert result["speed_m_per_s"] == 150
    assert "autofocus" in result["warnings"][0]


@pytest.mark.parametrize("spoiler", ["leakage", "noise", "tone"])
def test_beam_and_centroid_survive(chirpline, spoiler):
    radar, shape = replace(AIRBORNE, doppler_centroid_hz=860), (1000, 700)
    points, raw = scattered(radar, shape, 150, count=1)
    tone = np.exp(2j * np.pi * np.add.outer(0.3 * np.arange(1000), 0.1 * np.arange(700)))
    added = {"leakage": leakage(radar, 700), "noise": 0.4 * noise(shape, 9), "tone": 0.02 * tone}
    raw = (raw + added[spoiler]).astype(np.complex64)
    image, result = focus(chirpline, raw, radar, "--window", "hann", doppler_centroid_hz="auto")
    assert result["warnings"] == []
    assert result["doppler_centroid_hz"] == pytest.approx(860, abs=4)
    assert result["measured"]["beam_bandwidth_hz"] == pytest.approx(160, abs=12)
    assert Response(image, radar, points[0]).cuts(150)[1][1] < -27


def test_beam_wider_than_the_prf(chirpline):
    raw = echoes(AIRBORNE, (800, 500), [AIRBORNE.point(400, 100)], 1e4)
    assert focus(chirpline, raw, AIRBORNE)[1]["warnings"] == []
    _, result = focus(chirpline, raw, AIRBORNE, doppler_centroid_hz="auto")
    assert result["doppler_centroid_hz"] == pytest.approx(0, abs=10)


def test_narrow_beam_at_a_high_prf_gets_no_warning(chirpline):
    radar = Radar(5.8e9, 240e6, 1000, 1e15, 2e-7, 40, 5)
    raw = echoes(radar, (5000, 200), [radar.point(2500, 30)], 40)
    assert focus(chirpline, raw + noise(raw.shape, 2) / 2, radar)[1]["warnings"] == []


def test_missing_pulses_stay_empty_when_the_bias_is_removed(chirpline):
    raw = scattered(AIRBORNE, (800, 500), 300)[1] + 0.01 * noise((800, 500), 3)
    biased = raw + np.complex64(3 + 2j)
    raw[390:400] = biased[390:400] = 0
    clean = focus(chirpline, raw, AIRBORNE)[0].pixels
    assert signal_to_error_db(focus(chirpline, biased, AIRBORNE)[0].pixels, clean) > 40


def test_range_in_kilometres_from_the_air_gets_a_warning(chirpline):
    _, result = focus(chirpline, noise((50, 400), 4), AIRBORNE, near_range_m=5)
    assert "kilometres" in result["warnings"][0]


def test_a_few_noisy_samples_give_no_squint(chirpline):
    for seed in range(8):
        _, result = focus(chirpline, noise((2, 2), seed), AIRBORNE, doppler_centroid_hz="auto")
        assert result["doppler_centroid_hz"] == 0
