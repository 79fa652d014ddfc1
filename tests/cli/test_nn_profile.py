"""`infer --profile`: counts against closed forms, and figures that must agree with each other."""

import json
import math

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

WORDS = "infer", "model.onnx", "--profile", "--runs", "20"
ODD_NAME = 'a "layer" <é>\x1b[2J with a name that is far too long for its column'


def save_model(folder):
    """A convolution of 16 x 8 x 3 x 3 on 20 x 20 pixels, a pooling, and a product of 1600 x 10."""
    random = np.random.default_rng(1)
    weights = [
        numpy_helper.from_array(random.standard_normal(shape).astype(np.float32), name)
        for name, shape in (("w", (16, 8, 3, 3)), ("v", (1600, 10)))
    ]
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], name=ODD_NAME, pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("MaxPool", ["b"], ["c"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["c"], ["d"]),
        helper.make_node("MatMul", ["d", "v"], ["y"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)]
        for name, shape in (("x", (1, 8, 20, 20)), ("y", (1, 10)))
    ]
    graph = helper.make_graph(nodes, "small", *ends, weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]),
        str(folder / "model.onnx"),
    )


def check_profile(chirpline, folder, device):
    save_model(folder)
    result = chirpline.json(*WORDS, "--device", device, "--trace", "trace.json")
    convolution, _, product = layers = result["layers"]
    assert [layer["label"] for layer in layers] == ["Conv+Relu", "MaxPool", "MatMul"]
    assert convolution["shape"] == [1, 16, 20, 20]
    assert convolution["operations"] == pytest.approx(2 * 16 * 8 * 9 * 400, rel=0.02)
    assert convolution["bytes"] == 4 * (8 * 400 + 16 * 8 * 9 + 16 * 400)
    assert (product["operations"], product["bytes"]) == (2 * 16000, 4 * (1600 + 16000 + 10))
    assert result["runs"] == result["layer_runs"] == 20
    roofs = result["roofs"]
    for times in result["latency_s"], *(layer["time_s"] for layer in layers):
        assert list(times) == ["min", "median", "p90", "p99", "p999", "max"]
        assert list(times.values()) == sorted(times.values())
    for layer in layers:
        needs = {
            "compute": layer["operations"] / roofs["operations_per_s"],
            "memory": layer["bytes"] / roofs["bytes_per_s"],
        }
        roofline = layer["roofline"]
        assert roofline["roof"] == max(needs, key=needs.get)
        if layer["time_s"]["median"]:
            share = max(needs.values()) / layer["time_s"]["median"]
            assert roofline["share_of_roof"] == pytest.approx(share)
        waves = max(launch["blocks"] / launch["at_once"] for launch in layer["launches"])
        assert layer["waves"] == pytest.approx(waves)
        assert layer["idle_tail"] == pytest.approx(1 - waves / math.ceil(waves))

    spans = [each for each in json.loads((folder / "trace.json").read_text()) if each["ph"] == "X"]
    assert [span["name"] for span in spans] == 20 * ["run", "Conv+Relu", "MaxPool", "MatMul"]
    assert spans[0]["dur"] == pytest.approx(sum(span["dur"] for span in spans[1:4]))
    slowest_us = max(span["dur"] for span in spans[1::4])
    assert slowest_us == pytest.approx(1e6 * convolution["time_s"]["max"], abs=2e-3)


def test_figures_and_trace(chirpline, tmp_path):
    check_profile(chirpline, tmp_path, "cpu")


def test_the_table_keeps_its_columns_whatever_the_names(chirpline, tmp_path):
    save_model(tmp_path)
    lines = chirpline(*WORDS, "--device", "cpu").stdout.splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith("layer "))
    assert len({len(line) for line in lines[start : start + 4]}) == 1
    assert lines[start + 1].startswith("..")
    assert "needs --runs 1000" in lines[-1]
    assert "\x1b" not in "".join(lines)


def test_a_trace_needs_a_profile_and_replaces_no_input(chirpline, tmp_path):
    save_model(tmp_path)
    np.save(tmp_path / "x.npy", np.zeros((1, 8, 20, 20), np.float32))
    words = "infer", "model.onnx", "x.npy", "-o", "y.npy"
    assert "--trace needs --profile" in chirpline.refuses(*words, "--trace", "t.json")
    for name in "model.onnx", "x.npy", "y.npy":
        assert name in chirpline.refuses(*words, "--profile", "--trace", name)
