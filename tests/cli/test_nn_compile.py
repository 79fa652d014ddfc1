"""The compiler: what it fuses and folds, and what it refuses."""

import numpy as np
import pytest
import random_graphs
from networks import QONNX, Builder, noise, reference, save
from onnx import TensorProto, helper

SHAPE = [2, 4, 5, 6]
X = noise(SHAPE)
INT64 = TensorProto.INT64
CORNERS = {"coordinate_transformation_mode": "align_corners"}


@pytest.fixture
def infer(chirpline, tmp_path):
    """Gives the output and the number of layers, or the message of a refusal."""

    def run(model, *options, refused=False):
        np.save(tmp_path / "x.npy", X)
        save(model, tmp_path / "m.onnx")
        words = "infer", "m.onnx", "x.npy", "-o", "y.npy", "--device", "cpu", *options
        if refused:
            return chirpline.refuses(*words)
        layers = chirpline.json(*words)["layer_count"]
        return np.load(tmp_path / "y.npy"), layers

    return run


def build(make, opset=14):
    net = Builder(SHAPE, opset=opset)
    return net.model(make(net, net.input))


@pytest.mark.parametrize("seed", range(3))
def test_random_graphs_match_onnx_runtime_fused_or_not(infer, seed):
    model = random_graphs.graph(seed, SHAPE)
    (fused, few), (plain, many) = infer(model), infer(model, "--no-fuse")
    assert few < many - 20
    np.testing.assert_allclose(fused, plain, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(fused, reference(model, X), rtol=1e-4, atol=1e-4)


def residual(n, x):
    y = n.conv(n.node("Pad", x, [0, 0, 1, 2, 0, 0, 1, 0]), 4, pads=[0] * 4)
    y = n.node("Div", n.node("Sub", noise([4, 1, 1]), n.batch_norm(y)), 3.0)
    y = n.node("Add", x, y)
    return n.node("Mul", n.node("Sigmoid", y), y)


def read_twice(n, x):
    y = n.conv(x, 4)
    return n.node("Sub", n.node("Relu", y), y)


def attention(n, x):
    return n.node("Relu", n.node("MatMul", x, n.node("Transpose", x, perm=[0, 1, 3, 2])))


def exported_reshape(n, x):
    sizes = n.node("Shape", n.conv(x, 4))
    rest = n.node("ReduceProd", n.node("Slice", sizes, [1], [2**63 - 1]))
    wanted = n.node("Concat", n.node("Mod", [-10], [3]), n.node("Div", rest, [7]), [-1], axis=0)
    wanted = n.node("Where", n.node("Equal", wanted, [17]), [3], wanted)
    return n.node("Relu", n.node("Reshape", x, wanted))


def exact_integers(n, x):
    odd = n.node("Sub", n.node("Mul", [2**31 + 1], [2**31 + 1]), [2**62 + 2**32])
    return n.node("Gather", x, odd, axis=2)


def truncated(n, x):
    whole = n.node("Cast", n.node("Mul", x, 3.0), to=INT64)
    return n.node("Cast", n.node("Add", whole, [7]), to=TensorProto.FLOAT)


def masked(n, x):
    return n.node("Softmax", n.node("Where", np.tri(5, 6, dtype=bool), x, -np.inf))


def softplus(n, x):
    """As PyTorch exports it. The branch that is not chosen overflows."""
    x = n.node("Mul", x, 100.0)
    return n.node(
        "Where", n.node("Greater", x, 20.0), x, n.node("Log", n.node("Add", n.node("Exp", x), 1.0))
    )


def nonzero(n, x):
    truth = n.node("Cast", n.node("Round", x), to=TensorProto.BOOL)
    return n.node("Cast", truth, to=TensorProto.FLOAT)


LAYERS = {
    residual: 1,
    read_twice: 3,
    attention: 1,
    exported_reshape: 1,
    exact_integers: 1,
    truncated: 5,
    masked: 4,
    softplus: 8,
    nonzero: 3,
    (lambda n, x: n.node("Mul", n.node("Add", n.conv(x, 4), x), 2.0)): 2,
    (lambda n, x: n.node("Div", n.conv(x, 4), 0.0)): 2,
    (lambda n, x: n.node("Identity", x)): 1,
    (lambda n, x: n.node("Exp", [1.0, 2.0])): 1,
}


@pytest.mark.parametrize("make", LAYERS)
def test_layers_after_fusion_and_folding(infer, make):
    model = build(make)
    found, layers = infer(model)
    assert layers == LAYERS[make]
    np.testing.assert_allclose(found, reference(model, X), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    ("opset", "make"),
    [
        (11, lambda n, x: n.node("Softmax", x, axis=2)),
        (9, lambda n, x: n.node("Upsample", x, [1, 1, 2.0, 1.5], mode="linear")),
        (20, lambda n, x: n.node("Mish", n.node("Gelu", x, approximate="tanh"))),
        (18, lambda n, x: n.node("ReduceL2", x, [0, -1, 2], keepdims=0)),
        (19, lambda n, x: n.node("Resize", x, "", [1, 1, 0.7, 1.3], mode="linear", **CORNERS)),
        (19, lambda n, x: n.node("Pad", x, [2, 1], "", [-1], mode="wrap")),
    ],
)
def test_other_opsets(infer, opset, make):
    model = build(make, opset)
    np.testing.assert_allclose(infer(model)[0], reference(model, X), rtol=1e-5, atol=1e-5)


def test_signs_with_a_scale_for_each_channel(infer):
    scale = noise([4, 1, 1])
    model = build(lambda n, x: n.node("BipolarQuant", n.node("Floor", x), scale, domain=QONNX))
    np.testing.assert_array_equal(infer(model)[0], np.where(X >= 0, scale, -scale))


def test_gemm_of_a_stack_and_a_crop_past_the_end(infer):
    w, c = noise([5, 3]), noise([6, 1])
    model = build(lambda n, x: n.node("Gemm", x, w, c, transA=1))
    model.opset_import[0].version = 29
    np.testing.assert_allclose(infer(model)[0], X.swapaxes(2, 3) @ w + c, atol=1e-5)
    model = build(lambda n, x: n.node("Pad", x, [0, 0, 0, -7, 0, 0, 0, 2], 3.0))
    np.testing.assert_array_equal(infer(model)[0], np.full([2, 4, 5, 1], 3))


def test_only_what_the_output_needs_is_looked_at(infer):
    net = Builder(SHAPE)
    inner = net.node("Neg", net.input)
    model = net.model(net.node("Hardmax", net.node("Cos", net.node("Sin", inner, name="wave"))))
    message = infer(model, refused=True)
    assert "node 'wave' (Sin): the operator is not supported" in message
    assert "needs too: Cos, Hardmax" in message
    np.testing.assert_array_equal(infer(model, "--output-name", inner)[0], -X)
    np.testing.assert_array_equal(infer(model, "--output-name", net.input)[0], X)


def node(op, *inputs, outputs=("y",), **attributes):
    return helper.make_node(op, inputs, outputs, **attributes)


CONSTANTS = {
    "zero": [0],
    "two": [2],
    "large": [2**29],
    "huge": [2**62],
    "wide": [2**22, 1, 1, 1, 1],
    "w": np.ones([4, 4, 3, 3]),
}
INDICES = node("ArgMax", "input", outputs=["i"])
REFUSALS = {
    "node 0 (Relu): the attribute 'alpha' is not": [node("Relu", "input", alpha=1.0)],
    "alpha: expected a float, found text": [node("Elu", "input", alpha="1")],
    "keepdims: expected 0 or 1, found 2": [node("ReduceMax", "input", keepdims=2)],
    "not supported in the domain 'other'": [node("Relu", "input", domain="other")],
    "expected 2 inputs, found 1": [node("Add", "input")],
    "its input 2 is missing": [node("Add", "input", "")],
    "its input 'absent' is not defined": [node("Relu", "absent")],
    "in a cycle": [node("Relu", "y", outputs=["z"]), node("Add", "input", "z")],
    "'y' is defined twice": [node("Relu", "input"), node("Neg", "input")],
    "its output 2, 'y', is not": [node("MaxPool", "input", outputs="zy", kernel_shape=[1, 1])],
    "no axis 4 among 4": [node("Softmax", "input", axis=4)],
    "do not broadcast": [node("Add", "input", "w")],
    "the weights: only a constant": [node("Conv", "input", "input")],
    "group: expected a divisor": [node("Conv", "input", "w", group=0)],
    "a window of 7 does not fit": [node("Conv", "input", "w", dilations=[3, 3])],
    "mode 'cubic' is not supported": [node("Resize", "input", "", "w", mode="cubic")],
    "the index 2 is outside": [node("Gather", "input", "two")],
    "node 1 (Div): integers that depend": [INDICES, node("Div", "i", "two")],
    "no float holds it": [
        INDICES,
        node("Sub", "large", "two", outputs=["odd"]),
        node("Add", "i", "odd"),
    ],
    "2 and 0 is no 64-bit integer": [node("Div", "two", "zero")],
    "and 2 is no 64-bit integer": [node("Mul", "huge", "two")],
    "over the limit of 1073741824 elements": [node("ConstantOfShape", "huge")],
    "a computed constant takes 2147483648 bytes": [node("ConstantOfShape", "large")],
    "of workspace, over the limit": [
        node("Expand", "input", "wide", outputs=["t"]),
        *(node("Neg", "t", outputs=[name]) for name in "abcd"),
        node("Max", *"abcd"),
    ],
    "over the limit of 65536 layers": [
        *(node("Sum", *["input"] * 1000, outputs=[f"s{i}"]) for i in range(66)),
        node("Sum", *(f"s{i}" for i in range(66))),
    ],
}


@pytest.mark.parametrize("words", REFUSALS)
def test_refusals(infer, words):
    net = Builder(SHAPE)
    for name, value in CONSTANTS.items():
        net.constant(value)
        net.constants[-1].name = name
    model = net.model(net.node("Relu", net.input, name="y"))
    del model.graph.node[:]
    model.graph.node.extend(REFUSALS[words])
    model.opset_import.append(helper.make_opsetid("other", 1))
    assert words in infer(model, refused=True)
