"""chirpline compare, against sums in double precision."""

import numpy as np
import pytest
import scipy.io
from images import noise, save_image

GRID = {"first_time_s": -3.5, "time_step_s": 1e-3, "first_range_m": 993e3, "range_step_m": 4.5}


@pytest.fixture
def pair(tmp_path):
    def save(a, b, sidecar_a=None, sidecar_b=None):
        save_image(tmp_path / "a.npy", a, **(sidecar_a or {}))
        save_image(tmp_path / "b.npy", b, **(sidecar_b or {}))
        return "compare", "a.npy", "b.npy"

    return save


@pytest.mark.parametrize("shape", [(701, 503), (1, 300_001), (3, 1)])
def test_measures_agree_with_numpy(chirpline, pair, shape):
    b = noise(shape)
    a = b + np.float32(0.1) * noise(shape, seed=2)
    found = chirpline.json(*pair(a, b), "--tolerance-db", 0)
    a, b = a.astype(complex), b.astype(complex)
    error, norm = np.abs(a - b), np.linalg.norm
    assert found["signal_to_error_db"] == pytest.approx(
        20 * np.log10(norm(b) / norm(error)), abs=1e-8
    )
    assert found["coherence"] == pytest.approx(abs(np.vdot(a, b)) / norm(a) / norm(b), abs=1e-10)
    largest = found["largest_error"]
    assert largest["magnitude"] == pytest.approx(error.max())
    assert (largest["row"], largest["column"]) == np.unravel_index(error.argmax(), shape)


def test_a_missed_tolerance_exits_3_with_the_result(chirpline, pair):
    b = noise((20, 30))
    words = pair(1.01 * b, b)
    assert chirpline.json(*words, "--tolerance-db", 39.9)["passed"]
    assert not chirpline.json(*words, "--tolerance-db", 40.1, code=3)["passed"]
    done = chirpline(*words, code=3)
    assert "40.00 dB, which misses the tolerance of 60 dB" in done.stdout
    assert "below --tolerance-db 60" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--fit-gain"]])
@pytest.mark.parametrize(
    ("a", "b", "decibels", "coherence"),
    [(1, 1, 300, 1), (0, 0, 300, 1), (1, 0, -300, 0), (0, 1, 0, 0), (1e37, 1e37, 300, 1)],
)
def test_identical_and_zero_images(chirpline, pair, flags, a, b, decibels, coherence):
    samples = noise((9, 11))
    found = chirpline.json(*pair(a * samples, b * samples), *flags, code=0 if a == b else 3)
    assert found["signal_to_error_db"] == decibels
    assert found["coherence"] == pytest.approx(coherence)
    assert found["identical"] == (a == b)
    assert bool(found["warnings"]) == (b == 0)


def test_a_fitted_gain_leaves_only_the_noise(chirpline, pair):
    b = noise((300, 200))
    words = pair((b + 1e-5 * noise(b.shape, seed=2)) * 250 * np.exp(0.7j), b)
    assert chirpline.json(*words, code=3)["coherence"] == pytest.approx(1)
    found = chirpline.json(*words, "--fit-gain")
    assert found["signal_to_error_db"] == pytest.approx(100, abs=0.1)
    assert found["gain"] == pytest.approx(
        {"magnitude": 1 / 250, "phase_deg": -np.degrees(0.7)}, rel=1e-5
    )


def test_valid_keeps_to_the_common_region(chirpline, pair):
    b = noise((40, 50))
    a = np.zeros_like(b)
    a[8:30, 10:45] = b[8:30, 10:45]
    a[29, 12] += 1e-3
    words = pair(a, b, {"valid": [5, 30, 10, 50]}, {"valid": [8, 35, 0, 45]})
    chirpline(*words, code=3)
    found = chirpline.json(*words, "--valid")
    assert found["region"] == [8, 30, 10, 45]
    assert found["largest_error"] == pytest.approx(
        {"magnitude": 1e-3, "row": 29, "column": 12}, rel=1e-3
    )


@pytest.mark.parametrize(
    ("sidecar_a", "sidecar_b", "message"),
    [
        (None, None, "needs a sidecar"),
        ({"valid": [0, 2, 0, 6]}, {"valid": [2, 4, 0, 6]}, "no pixel in common"),
        ({"valid": [0, 5, 0, 6]}, None, "a.npy.json: valid: expected"),
        (None, {"valid": "all"}, "b.npy.json: valid: expected"),
        ({"time_step_s": "1 ms"}, None, "time_step_s: expected a number"),
        ({"range_step_m": 0}, None, "range_step_m: expected more than 0"),
    ],
)
def test_unusable_sidecars(chirpline, pair, sidecar_a, sidecar_b, message):
    b = noise((4, 6))
    assert message in chirpline.refuses(*pair(b, b, sidecar_a, sidecar_b), "--valid")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("first_time_s", -3.4999),
        ("time_step_s", 0.002),
        ("first_range_m", 993000.25),
        ("range_step_m", 4.501),
    ],
)
def test_different_grids(chirpline, pair, key, value):
    b = noise((4, 6))
    message = chirpline.refuses(*pair(b, b, {**GRID, key: value}, GRID))
    assert f"{key} is {value} for a.npy and {GRID[key]:.12g} for b.npy" in message


def test_rounding_in_a_grid_is_no_difference(chirpline, pair):
    b = noise((4, 6))
    assert chirpline.json(*pair(b, b, {**GRID, "first_range_m": 993e3 + 1e-7}, GRID))["identical"]


def test_bad_images(chirpline, pair):
    b = noise((4, 6))
    assert "a.npy is 6 x 4 and b.npy is 4 x 6" in chirpline.refuses(*pair(b.T, b))
    assert "absent.npy" in chirpline.refuses("compare", "a.npy", "absent.npy")
    assert "a.npy" in chirpline.refuses(*pair(b * np.nan, b))


def test_images_of_different_formats(chirpline, tmp_path):
    b = noise((12, 17))
    save_image(tmp_path / "b.npy", b)
    scipy.io.savemat(tmp_path / "a.mat", {"image": b})
    b.tofile(tmp_path / "a.cf32")
    assert "identical" in chirpline("compare", "a.mat", "b.npy").stdout
    assert "identical" in chirpline("compare", "a.cf32", "b.npy", "--samples", 17).stdout
    scipy.io.savemat(tmp_path / "c.mat", {"image": b.T, "other": 2 * b.T})
    flags = "--variable", "image", "--transpose", "--flags-for"
    assert "identical" in chirpline("compare", "c.mat", "b.npy", *flags, "a").stdout
    assert "identical" in chirpline("compare", "b.npy", "c.mat", *flags, "b").stdout
