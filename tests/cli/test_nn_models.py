"""Whole networks: against ONNX Runtime, and on MNIST's test set."""

import gzip
import os

import networks
import numpy as np
import pytest

SANITIZED = bool(os.environ.get("CHIRPLINE_SANITIZED"))
TOLERANCE = 1e-4  # absolute, on outputs of about 1 to 20


@pytest.fixture
def infer(chirpline, tmp_path):
    def infer(model, x, *words):
        np.save(tmp_path / "x.npy", x)
        chirpline("infer", model, "x.npy", "-o", "y.npy", "--device", "cpu", *words)
        return np.load(tmp_path / "y.npy")

    return infer


@pytest.fixture(scope="module")
def mnist(data):
    """The images as [10000][1][28][28] from 0 to 1, and their labels."""

    def read(name, header):
        content = gzip.decompress((data / f"networks/t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    pixels = read("images-idx3", 16).reshape(-1, 1, 28, 28)
    return pixels / np.float32(255), read("labels-idx1", 8)


def assert_agrees(found, expected):
    assert found.shape == expected.shape
    assert expected.std() > 0.1
    assert np.abs(found - expected).max() <= TOLERANCE


def test_resnet18_agrees_with_onnx_runtime(infer, tmp_path):
    size, widths = (64, (16, 32, 64, 128)) if SANITIZED else (224, (64, 128, 256, 512))
    model = networks.save(networks.resnet18(size, widths), tmp_path / "model.onnx")
    x = networks.noise([1, 3, size, size])
    assert_agrees(infer(model, x), networks.reference(model, x))


@pytest.mark.parametrize("words", [(), ("--no-fuse",), ("--batch", 2)], ids=str)
def test_a_mobilenet_agrees_with_onnx_runtime(infer, tmp_path, words):
    model = networks.save(networks.mobilenet(), tmp_path / "model.onnx")
    x = networks.noise([3, 3, 96, 96])
    assert_agrees(infer(model, x, *words), networks.reference(model, x))


def test_the_mnist_model_agrees_with_onnx_runtime(infer, data, mnist):
    model, images = data / "networks/mnist-cnn.onnx", mnist[0][:40]
    expected = np.concatenate([networks.reference(model, image[None]) for image in images])
    assert_agrees(infer(model, images), expected)


@pytest.mark.parametrize(("name", "right", "of_500"), [("cnn", 9890, 493), ("binary", 9296, 461)])
def test_the_mnist_models_have_their_known_accuracies(infer, data, mnist, name, right, of_500):
    """The counts are ONNX Runtime's, with BipolarQuant written as a comparison and a Where."""
    images, labels = mnist
    count = 500 if SANITIZED else len(labels)
    answers = infer(data / f"networks/mnist-{name}.onnx", images[:count]).argmax(axis=1)
    found = np.count_nonzero(answers == labels[:count])
    assert found == (of_500 if SANITIZED else right)
