"""Binary networks on a GPU, against NumPy."""

import pytest
from test_nn_binary import CASES, check_mnist, run_case

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("case", CASES)
def test_against_numpy(chirpline, case):
    assert run_case(chirpline, case, "--device", "cuda") == CASES[case][1]


def test_mnist(chirpline, data):
    check_mnist(chirpline, data, "cuda")
