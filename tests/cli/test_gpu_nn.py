"""Whole networks on a GPU, against the CPU and ONNX Runtime."""

import gzip
import os

import networks
import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("gpu")

TOLERANCES = {"fp32": 1e-4, "tf32": 1e-2}


def infer(chirpline, model, x, *options, method=""):
    np.save(chirpline.folder / "x.npy", x)
    output = chirpline.folder / "y.npy"
    output.unlink(missing_ok=True)
    environment = {**os.environ, "CHIRPLINE_GPU_METHOD": method}
    chirpline("infer", model, "x.npy", "-o", output, *options, env=environment)
    return np.load(output)


def on_gpu(chirpline, model, x, precision="fp32", method=""):
    return infer(chirpline, model, x, "--device", "cuda", "--precision", precision, method=method)


def error(found, expected):
    assert found.shape == expected.shape
    return np.abs(found - expected).max() / np.abs(expected).max()


def test_mnist(chirpline, data):
    def read(name, header):
        return np.frombuffer(gzip.decompress((data / "networks" / name).read_bytes())[header:], "B")

    images = read("t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / np.float32(255)
    model = data / "networks/mnist-cnn.onnx"
    scores = on_gpu(chirpline, model, images)
    assert np.sum(scores.argmax(1) == read("t10k-labels-idx1-ubyte.gz", 8)) == 9890
    assert error(scores[:100], infer(chirpline, model, images[:100], "--device", "cpu")) < 1e-4
    expected = np.concatenate([networks.reference(model, x[None]) for x in images[:10]])
    assert error(scores[:10], expected) < 1e-4


@pytest.mark.parametrize(("build", "shape"), [("resnet18", (1, 224)), ("mobilenet", (3, 96))])
def test_classifiers(chirpline, tmp_path, build, shape):
    model = networks.save(getattr(networks, build)(), tmp_path / "model.onnx")
    x = networks.noise([shape[0], 3, shape[1], shape[1]])
    on_cpu = infer(chirpline, model, x, "--device", "cpu")
    found = {precision: on_gpu(chirpline, model, x, precision) for precision in TOLERANCES}
    for expected in on_cpu, networks.reference(model, x):
        for precision, tolerance in TOLERANCES.items():
            assert error(found[precision], expected) < tolerance


def mixed_layouts():
    """With TF32, its convolutions meet inputs, addends and outputs in both layouts."""
    net = networks.Builder([2, 8, 12, 10])

    def residual(x, addend):
        return net.node("Relu", net.node("Add", net.conv(x, 8, gain=1), addend))

    x = net.node("Relu", net.conv(residual(net.input, net.input), 8))
    x = residual(residual(x, x), net.input)
    x = net.node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4)
    y = net.conv(x, 8, 5, group=8)
    y = net.node("Mul", y, residual(y, x))
    y = net.node("AveragePool", net.conv(y, 12, group=2), kernel_shape=[2, 2], strides=[2, 2])
    # The same memory as another image, which only the plain layout allows.
    y = net.node("Reshape", net.conv(y, 8, 1), np.array([2, 4, 10, 6]))
    y = net.conv(y, 16, inputs=4, pads=[0, 2, 1, 0])
    return net.model(net.node("Relu", net.conv(y, 4)))


@pytest.mark.parametrize("method", ["direct", "tiled", "fused", "unfused"])
def test_layouts(chirpline, tmp_path, method):
    model = networks.save(mixed_layouts(), tmp_path / "model.onnx")
    x = networks.noise([2, 8, 12, 10])
    # Three runs, of which the second leaves infinities in every value's memory.
    inputs = np.concatenate([x, np.where(x > 2.5, np.float32("inf"), x), x])
    first, _, again = np.split(on_gpu(chirpline, model, inputs, "tf32", method), 3)
    assert error(first, networks.reference(model, x)) < TOLERANCES["tf32"]
    assert np.array_equal(first, again)
