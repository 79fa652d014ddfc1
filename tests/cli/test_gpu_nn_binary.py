"""Binary networks on a GPU, against NumPy."""

import pytest
from test_nn_binary import CASES, binary_layers, check_case, check_mnist

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize("case", CASES)
def test_against_numpy(chirpline, case):
    model = check_case(chirpline, case, "cuda", "--precision", "fp32")
    assert binary_layers(chirpline, model, "cuda") == CASES[case][1]


def test_mnist(chirpline, data):
    check_mnist(chirpline, data, "cuda")
