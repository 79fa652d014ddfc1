"""ONNX's own cases, on the CPU."""

import os

import networks
import node_cases
import numpy as np
import pytest
from conftest import BUILD
from onnx import TensorProto

# ONNX 1.12, which Debian has, has no case for these, or none of integers for ReduceProd.
WITHOUT_CASES = "Gelu", "GlobalLpPool", "Mish", "ReduceProd"


@pytest.fixture
def onnx_cases():
    """Without them a test is skipped, except in CI and in the GPU's check, where it fails."""
    if not node_cases.FOLDER.is_dir():
        required = {"CHIRPLINE_REQUIRE_DATA", "CHIRPLINE_REQUIRE_GPU"} & set(os.environ)
        stop = pytest.fail if required else pytest.skip
        stop("install libonnx-testdata, or name its folder in CHIRPLINE_ONNX_CASES")
    return node_cases.claimed()


def test_every_output_of_every_case_is_right_or_rightly_refused(onnx_cases, tmp_path):
    assert len(onnx_cases) > 400
    faults = node_cases.faults(BUILD, tmp_path, "cpu")
    assert not faults, "\n".join(faults)


def test_every_listed_operator_has_a_case_that_runs(onnx_cases):
    tested = {name for case in onnx_cases if not case.refusal(0) for name in case.operators}
    assert node_cases.operators() - tested <= {*WITHOUT_CASES, "BipolarQuant"}  # test_nn_binary.py


def test_operators_without_cases_agree_with_onnx_runtime(chirpline, tmp_path):
    check_operators_without_cases(chirpline, tmp_path, "cpu")


def check_operators_without_cases(chirpline, folder, device):
    net = networks.Builder([2, 3, 4, 5], opset=20)
    parts = [net.node(op, net.input) for op in ("Gelu", "GlobalLpPool", "Mish")]
    count = net.node("ReduceProd", net.node("Shape", net.input))
    parts.append(net.node("Div", net.input, net.node("Cast", count, to=TensorProto.FLOAT)))
    parts.append(net.node("Gelu", net.input, approximate="tanh"))
    net.node("Concat", *[net.node("Flatten", part) for part in parts], axis=1)
    model, x = networks.save(net.model(), folder / "model.onnx"), networks.noise([2, 3, 4, 5])
    np.save(folder / "x.npy", x)
    chirpline("infer", model, "x.npy", "-o", "y.npy", "--device", device)
    expected = networks.reference(model, x)
    np.testing.assert_allclose(np.load(folder / "y.npy"), expected, rtol=0, atol=1e-5)
