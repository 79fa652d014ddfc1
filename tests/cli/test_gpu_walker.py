"""Simulated people on a GPU, against the CPU."""

import pytest
from scenes import signal_to_error_db
from simulation import CROWDED, simulate

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("name", CROWDED)
def test_same_echoes(chirpline, name, method):
    words = CROWDED[name], "--method", method, "--device"
    expected, _ = simulate(chirpline, *words, "cpu")
    found, _ = simulate(chirpline, *words, "cuda", "--block-pulses", 5)
    assert abs(expected).max() > 0
    assert signal_to_error_db(found, expected) > 90
