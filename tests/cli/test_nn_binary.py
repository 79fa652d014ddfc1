"""Binary networks from ONNX, against NumPy in double precision."""

import gzip
import itertools

import numpy as np
import pytest
from networks import QONNX, Builder, noise, save


class Net:
    """Builds a model and evaluates it in one go. A tensor is its name and its value."""

    def __init__(self, *shape):
        self.builder = Builder(shape)
        self.random = self.builder.random
        self.input = self.builder.input, np.round(4 * noise(shape)).astype(float)  # with zeros

    def node(self, value, op, *inputs, **attributes):
        names = [x[0] if isinstance(x, tuple) else x for x in inputs]
        return self.builder.node(op, *names, **attributes), value

    def sign(self, x, scale=1.0):
        scale = np.float32(scale)
        value = np.where((x[1] if isinstance(x, tuple) else x) >= 0, 1.0, -1.0) * scale
        return self.node(value, "BipolarQuant", x, scale, domain=QONNX)

    def weights(self, *shape, scaled=False):
        scale = self.random.uniform(0.1, 1, [shape[0]] + [1] * (len(shape) - 1)) if scaled else 1
        return self.sign(self.random.standard_normal(shape), scale)

    @staticmethod
    def taps(x, fill, kernel_shape, strides=None, dilations=None, pads=None):
        """For each tap, what it sees at every output."""
        axes = len(kernel_shape)
        pads = pads or [0] * 2 * axes
        widths = [(0, 0), (0, 0), *zip(pads[:axes], pads[axes:], strict=True)]
        padded = np.pad(x, widths, constant_values=fill)
        steps = strides or [1] * axes, dilations or [1] * axes
        sizes = list(zip(padded.shape[2:], kernel_shape, *steps, strict=True))
        for tap in itertools.product(*map(range, kernel_shape)):
            cuts = zip(tap, sizes, strict=True)
            at = [slice(t * d, n - (k - 1 - t) * d, s) for t, (n, k, s, d) in cuts]
            yield tap, padded[(..., *at)]

    def conv(self, x, filters, kernel=(3, 3), group=1, scaled=False, **window):
        w = self.weights(filters, x[1].shape[1] // group, *kernel, scaled=scaled)
        total = 0
        for tap, seen in self.taps(x[1], 0, kernel, **window):
            pairs = zip(np.split(w[1][(..., *tap)], group), np.split(seen, group, 1), strict=True)
            total = total + np.hstack([np.einsum("fc,nc...->nf...", *pair) for pair in pairs])
        return self.node(total, "Conv", x, w, kernel_shape=kernel, group=group, **window)

    def pool(self, x, kernel=(2, 2), **window):
        window.setdefault("strides", [2] * len(kernel))
        value = np.max([seen for _, seen in self.taps(x[1], -np.inf, kernel, **window)], axis=0)
        return self.node(value, "MaxPool", x, kernel_shape=kernel, **window)

    def flatten(self, x):
        return self.node(x[1].reshape(len(x[1]), -1), "Flatten", x)

    def dense(self, x, outputs, scaled=False):
        w = self.weights(outputs, x[1].shape[1], scaled=scaled)
        return self.node(x[1] @ w[1].T, "Gemm", x, w, transB=1)

    def norm(self, x, ties=False):
        """Gains of either sign, and of 0. With `ties`, many results are exactly 0."""
        width = x[1].shape[1]
        gain, shift = self.random.normal(0, 1, (2, width)).astype(np.float32)
        gain[::7] = 0
        values = np.sort(np.moveaxis(x[1], 1, 0).reshape(width, -1))
        mean = values[:, values.shape[1] // 2].astype(np.float32)
        variance = (x[1].var() * self.random.uniform(0.5, 2, width)).astype(np.float32)
        shift *= 0 if ties else 0.2
        columns = np.array([gain, shift, mean, variance], float)
        g, b, m, v = columns.reshape(4, width, *[1] * (x[1].ndim - 2))
        value = (x[1] - m) / np.sqrt(v + 1e-5) * g + b
        return self.node(value, "BatchNormalization", x, gain, shift, mean, variance)

    def step(self, x, scale=1.0, ties=False):
        return self.sign(self.norm(x, ties), scale)

    def add(self, x, y):
        return self.node(x[1] + y[1], "Add", x, y)

    def relu(self, x):
        return self.node(np.maximum(x[1], 0), "Relu", x)

    def join(self, *parts):
        return self.node(np.hstack([x[1] for x in parts]), "Concat", *parts, axis=1)


SAME = {"pads": [1] * 4}


def brevitas(net):
    """Pooling on both sides of the sign, scales, and flattening."""
    x = net.conv(net.sign(net.input, 0.3), 70, scaled=True, **SAME)
    x = net.step(net.pool(x), 0.7)
    x = net.pool(net.step(net.conv(x, 33, scaled=True, **SAME)), (3, 3), **SAME)
    return net.norm(net.dense(net.step(net.dense(net.flatten(x), 130, scaled=True)), 10))


def ties(net):
    x = net.step(net.conv(net.sign(net.input), 64, **SAME), 0.5, ties=True)
    x = net.step(net.pool(net.conv(x, 40)), ties=True)
    x = net.step(net.dense(net.flatten(x), 50), ties=True)  # as floats, since it has two readers
    return net.add(net.dense(x, 50), x)


def one_axis(net):
    x = net.conv(net.sign(net.input), 20, (5,), strides=[2], dilations=[3], pads=[7, 2])
    x = net.step(net.relu(x))
    return net.relu(net.conv(x, 65, (2,), pads=[3, 0], scaled=True))


def three_axes(net):
    x = net.conv(net.sign(net.input), 32, (3, 2, 3), strides=[1, 2, 1], pads=[1, 0, 1, 1, 1, 0])
    return net.conv(net.step(net.pool(x, (2, 1, 2))), 5, (1, 3, 2), pads=[0, 1, 0, 0, 1, 1])


def residual(net):
    """Floats and signs that have other readers, and addends."""
    x = net.add(net.norm(net.conv(net.sign(net.input), 36, **SAME)), net.input)
    signs = net.step(net.conv(net.sign(x), 36, **SAME))
    both = net.add(net.conv(signs, 36, **SAME), net.conv(signs, 36, (1, 1)))
    return net.add(net.add(both, signs), x)


def not_binary(net):
    """Groups, signs of two sizes, and a batch norm that is not by channel."""
    x = net.step(net.conv(net.sign(net.input), 12, group=2))
    x = net.step(net.conv(net.join(x, net.step(x, 0.5)), 9, (1, 1)))
    return net.dense(net.step(net.flatten(net.conv(net.join(x, net.step(x)), 6))), 4)


def wide(net):
    return net.dense(net.step(net.dense(net.sign(net.input), 130)), 129)


# The input's shape, and the number of layers, which shows where signs stay in bits.
CASES = {
    brevitas: ((3, 37, 12, 14), 7),
    ties: ((5, 8, 8, 8), 7),
    one_axis: ((2, 3, 150), 4),
    three_axes: ((2, 5, 4, 7, 6), 4),
    residual: ((2, 36, 9, 5), 9),
    not_binary: ((9, 4, 7, 7), 14),
    wide: ((11, 8300), 3),
}


def run_case(chirpline, case, *words):
    """Checks the output, and returns the number of layers."""
    net = Net(*CASES[case][0])
    name, expected = case(net)
    model = save(net.builder.model(name), chirpline.folder / "model.onnx")
    np.save(chirpline.folder / "in.npy", net.input[1].astype(np.float32))
    result = chirpline.json("infer", model, "in.npy", "-o", "out.npy", *words)
    found = np.load(chirpline.folder / "out.npy")
    assert len(np.unique(expected)) > 8
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * abs(expected).max())
    return result["layer_count"]


def check_mnist(chirpline, data, device):
    def read(name, header):
        return np.frombuffer(gzip.decompress((data / name).read_bytes()), np.uint8, offset=header)

    model = data / "networks/mnist-binary.onnx"
    images = read("networks/t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)
    np.save(chirpline.folder / "in.npy", images / np.float32(255))
    words = "-o", "out.npy", "--device", device, "--threads", 1, "--profile", "--runs", 10
    layers = chirpline.json("infer", model, "in.npy", *words)["layers"]
    guesses = np.load(chirpline.folder / "out.npy").reshape(-1, 10).argmax(1)
    assert (guesses == read("networks/t10k-labels-idx1-ubyte.gz", 8)).sum() == 9296
    assert sum(layer["label"].startswith("BinaryMatMul") for layer in layers) == 4


@pytest.mark.parametrize("case", CASES)
def test_against_numpy(chirpline, case):
    assert run_case(chirpline, case, "--device", "cpu", "--threads", 2) == CASES[case][1]


@pytest.mark.parametrize("flag", ["--no-pack", "--no-fuse"])
def test_without_a_pass(chirpline, flag):
    assert run_case(chirpline, brevitas, "--device", "cpu", flag) > CASES[brevitas][1]


def test_mnist(chirpline, data):
    check_mnist(chirpline, data, "cpu")
