"""`infer --profile` on a GPU."""

import pytest
from test_nn_profile import check_profile

pytestmark = pytest.mark.usefixtures("gpu")


def test_figures_and_trace(chirpline, tmp_path):
    check_profile(chirpline, tmp_path, "cuda")
