"""ONNX's own cases, on a GPU."""

import node_cases
import pytest
from conftest import BUILD
from test_nn_nodes import check_operators_without_cases, onnx_cases  # noqa: F401


@pytest.mark.usefixtures("gpu", "onnx_cases")
def test_every_output_of_every_case_is_right_or_rightly_refused(tmp_path):
    faults = node_cases.faults(BUILD, tmp_path, "cuda")
    assert not faults, "\n".join(faults)


@pytest.mark.usefixtures("gpu")
def test_operators_without_cases_agree_with_onnx_runtime(chirpline, tmp_path):
    check_operators_without_cases(chirpline, tmp_path, "cuda")
