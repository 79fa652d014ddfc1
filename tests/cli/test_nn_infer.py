"""chirpline infer: arrays as people save them, and arrays that hold many inputs."""

import io

import numpy as np
import onnx
import pytest
from networks import Builder, noise, reference, save
from onnx import TensorProto, helper


def negation(shape):
    net = Builder(shape)
    return net.model(net.node("Neg", net.input))


def classifier(shape, classes=5, **metadata):
    net = Builder(shape)
    x = net.node("Relu", net.conv(net.input, 4))
    x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.node("Mul", x, net.node("Sigmoid", net.node("GlobalAveragePool", x)))
    return net.model(net.node("Softmax", net.gemm(net.node("Flatten", x), classes)), **metadata)


def words(chirpline, model, *arrays, device="cpu"):
    save(model, chirpline.folder / "m.onnx")
    names = [f"x{i}.npy" for i in range(len(arrays))]
    for name, array in zip(names, arrays, strict=True):
        np.save(chirpline.folder / name, array)
    return "infer", "m.onnx", *names, "-o", "y.npy", "--device", device, "--threads", 1


def infer(chirpline, model, *arrays, flags=(), device="cpu"):
    result = chirpline.json(*words(chirpline, model, *arrays, device=device), *flags)
    y = np.load(chirpline.folder / "y.npy")
    assert (y.dtype, list(y.shape)) == (np.float32, result["output_shape"])
    return y, result


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", ">u4", "i8", "f2", ">f4", "f8", "g"])
def test_any_real_type_in_either_order(chirpline, dtype):
    x = (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype)
    for stored in x, np.asfortranarray(x):
        y, _ = infer(chirpline, negation([1, 3, 4]), stored)
        assert np.array_equal(y, -x.astype(np.float32))


@pytest.mark.parametrize(
    ("declared", "given", "made", "parts"),
    [
        ([], [], [], 1),
        ([], [3], [3], 3),
        ([2, 0, 3], [2, 0, 3], [2, 0, 3], 1),
        ([2, 1] * 4, [2, 1] * 4, [2, 1] * 4, 1),
        ([2, 3], [6, 3], [6, 3], 3),
        ([2, 3], [5, 2, 3], [5, 2, 3], 5),
        ([1, 3], [0, 3], [0, 3], 0),
        ([1, 1, 4, 4], [7, 4, 4], [7, 1, 4, 4], 7),
        ([1, 1, 4, 4], [4, 4], [1, 1, 4, 4], 1),
        (["n", 1, "h", "w"], [4, 5], [1, 1, 4, 5], 1),
        (["n", 1, "h", "w"], [3, 4, 5], [3, 1, 4, 5], 1),
        (["n", 3, 2, 2], [3, 2, 2], [1, 3, 2, 2], 1),
        ([1, 300], [1000, 300], [1000, 300], 1000),  # more than is read at once
    ],
)
def test_shapes(chirpline, declared, given, made, parts):
    x = np.array(noise(given), order="F")
    y, result = infer(chirpline, negation(declared), x)
    assert (list(y.shape), result["parts"]) == (made, parts)
    assert np.array_equal(y.ravel(), -x.ravel())


def test_independent_items_run_in_parts(chirpline):
    model, x = classifier(["n", 2, 6, 6]), noise([11, 2, 6, 6])
    for batch, parts in (0, 1), (1, 11), (4, 3):
        y, result = infer(chirpline, model, x, flags=["--batch", batch])
        assert (result["parts"], result["warnings"]) == (parts, [])
        np.testing.assert_allclose(y, reference(model, x), atol=1e-6)


def test_a_large_batch_takes_bounded_memory(chirpline):
    net = Builder(["n", 1])
    wide = net.node("Add", net.input, np.arange(4096, dtype=np.float32))
    x = noise([4200, 1])
    y, result = infer(chirpline, net.model(net.node("ReduceMax", wide, axes=[1])), x)
    assert result["parts"] == 2
    assert result["work_bytes"] < 64 << 20
    assert np.array_equal(y, x + 4095)


def ints(*values):
    return np.array(values, np.int64)


MIXERS = {
    "softmax": lambda net, x: net.node("Softmax", x, axis=0),
    "mean": lambda net, x: net.node("Sub", x, net.node("ReduceMean", x, axes=[0])),
    "reverse": lambda net, x: net.node("Slice", x, ints(-1), ints(-99), ints(0), ints(-1)),
    "first": lambda net, x: net.node("Slice", x, ints(0), ints(5), ints(0)),
    "attention": lambda net, x: net.node("MatMul", net.node("Gemm", x, x, transB=1), x),
    "shuffle": lambda net, x: net.node("Reshape", net.node("Transpose", x), ints(-1, 6)),
    "count": lambda net, x: net.node(
        "Div", x, net.node("Cast", net.node("Gather", net.node("Shape", x), ints(0)), to=1)
    ),
}


@pytest.mark.parametrize("name", MIXERS)
def test_items_that_depend_on_each_other_run_whole(chirpline, name):
    net = Builder(["n", 6])
    model, x = net.model(MIXERS[name](net, net.input)), noise([6, 6])
    y, result = infer(chirpline, model, x, flags=["--batch", 2])
    assert "depend on each other" in result["warnings"][0]
    np.testing.assert_allclose(y, reference(model, x), atol=1e-5)


def test_further_inputs_and_inner_tensors(chirpline):
    net = Builder([2, 6])
    net.inputs.append(helper.make_tensor_value_info("gain", TensorProto.FLOAT, [6]))
    net.inputs.append(helper.make_tensor_value_info("sizes", TensorProto.INT64, [2]))
    model = net.model(net.node("Reshape", net.node("Mul", net.input, "gain", name="m"), "sizes"))
    x, gain, sizes = noise([2, 6]), np.arange(6), np.array([-1, 4], ">i2")
    product = x * gain.astype(np.float32)
    assert np.array_equal(infer(chirpline, model, x, gain, sizes)[0], product.reshape(3, 4))
    y, _ = infer(chirpline, model, x, gain, sizes, flags=["--output-name", "m"])
    assert np.array_equal(y, product)
    assert "(3: input, gain, sizes), found 1" in chirpline.refuses(*words(chirpline, model, x))
    assert "x2.npy: expected integers" in chirpline.refuses(
        *words(chirpline, model, x, gain, x[:, 0])
    )
    assert '"gain" takes [6]' in chirpline.refuses(*words(chirpline, model, x, x, sizes))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (
            noise([1, 3, 4, 6]),
            "takes [1, 3, 4, 5], or many of those, but the array is [1, 3, 4, 6]\n",
        ),
        (noise([9, 4, 5, 3]), "channels seem to be last"),
        (noise([1, 3, 4, 5]) * 1j, "abs(x)"),
        (np.array(["a"]), "found the type '<U1'"),
        (noise([1] * 9), "at most 8 axes, found 9"),
    ],
)
def test_refusals(chirpline, tmp_path, x, message):
    said = chirpline.refuses(*words(chirpline, negation([1, 3, 4, 5]), x))
    assert message in said
    assert "x0.npy" in said
    assert not (tmp_path / "y.npy").exists()


def test_files(chirpline, tmp_path):
    x = noise([1, 4])
    start = words(chirpline, negation([1, 4]), x)[:3]
    assert np.array_equal(np.load(io.BytesIO(chirpline(*start, "-o", "-", text=False).stdout)), -x)
    assert "[1, 4] to [1, 4]" in chirpline(*start, "-o", "y.npy").stdout
    assert "replace an input" in chirpline.refuses(*start, "-o", "./x0.npy")
    assert "expected a .npy" in chirpline.refuses(*start, "-o", "y.csv")
    assert "-o OUTPUT.npy" in chirpline.refuses(*start)
    assert "INPUT.npy" in chirpline.refuses(*start[:2], "-o", "y.npy")
    (tmp_path / "x0.npy").write_bytes((tmp_path / "x0.npy").read_bytes()[:-1])
    assert "x0.npy: truncated" in chirpline.refuses(*start, "-o", "y.npy")


def test_the_shape_of_a_profile(chirpline, tmp_path):
    save(negation(["n", "w"]), tmp_path / "m.onnx")
    start = "infer", "m.onnx", "--profile", "--runs", 1, "--device", "cpu", "--threads", 1
    assert "--shape" in chirpline.refuses(*start)
    assert "found 2,-3" in chirpline.refuses(*start, "--shape", "2,-3")
    assert chirpline.json(*start, "--shape", "(2, 3)")["output_shape"] == [2, 3]


def test_a_second_input_with_a_network_of_its_own(chirpline):
    shape = [1, 32, 96, 96]
    net = Builder(shape)
    net.inputs.append(helper.make_tensor_value_info("other", TensorProto.FLOAT, shape))
    weights = net.weights(64, 32, 3, 3, scale=0.05)
    branches = [net.node("Relu", net.node("Conv", x, weights)) for x in (net.input, "other")]
    x = noise(shape)
    y, result = infer(chirpline, net.model(net.node("Sub", *branches)), x, -x)
    assert result["operations"] > 6e8
    linear = Builder(shape)  # relu(v) - relu(-v) is v
    linear.node("Conv", linear.input, linear.weights(64, 32, 3, 3, scale=0.05))
    np.testing.assert_allclose(y, reference(linear.model(), x), atol=1e-4)


def test_no_output_replaces_external_data(chirpline, tmp_path):
    start = words(chirpline, classifier([1, 2, 6, 6]), noise([1, 2, 6, 6]))[:3]
    model = onnx.load(str(tmp_path / "m.onnx"))
    onnx.save(
        model,
        str(tmp_path / "m.onnx"),
        save_as_external_data=True,
        location="w.npy",
        size_threshold=0,
    )
    stages = "generate: {format: f32}, infer: {model: m.onnx}, write: {output: w.npy}"
    (tmp_path / "p.yaml").write_text(f"stages: {{{stages}}}")
    for command in (
        (*start, "-o", "w.npy"),
        (*start, "--profile", "--trace", "./w.npy"),
        (
            "run",
            "p.yaml",
            "--set=generate.rows=1",
            "--set=generate.channels=12",
            "--set=generate.columns=6",
            "--frames",
            1,
        ),
    ):
        assert "would replace" in chirpline.refuses(*command)


def test_channels_first_for_a_model_that_wants_them_last(chirpline):
    start = words(chirpline, negation(["n", 5, 4, 3]), noise([2, 3, 5, 4]))
    assert "channels seem to be first" in chirpline.refuses(*start)
