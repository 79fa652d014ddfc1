"""`prune`: what it cuts, what it leaves, and what it writes. Nothing here depends on time."""

import networks
import numpy as np
import onnx
import pytest
from networks import Builder
from onnx import numpy_helper


def noise_for(model):
    return networks.noise([d.dim_value for d in model.graph.input[0].type.tensor_type.shape.dim])


def prune(chirpline, model, *words, code=0):
    # The checker wants a shape, which ONNX cannot infer past one that is computed.
    if not model.graph.output[0].type.tensor_type.HasField("shape"):
        for size in networks.reference(model, noise_for(model)).shape:
            model.graph.output[0].type.tensor_type.shape.dim.add().dim_value = size
    networks.save(model, chirpline.folder / "model.onnx")
    return chirpline.json("prune", "model.onnx", "-o", "small.onnx", *words, code=code)


def written(chirpline, original, name="small.onnx"):
    """The model, which must differ from the original only in its constants."""
    small = onnx.load(str(chirpline.folder / name))
    onnx.checker.check_model(small)
    constants = {c.name for c in small.graph.initializer}
    inputs = [[i for i in m.graph.input if i.name not in constants] for m in (small, original)]
    assert inputs[0] == inputs[1]
    assert small.graph.output == original.graph.output
    assert small.metadata_props == original.metadata_props
    assert [n.name for n in small.graph.node] == [n.name for n in original.graph.node]
    assert constants <= {name for node in small.graph.node for name in node.input}
    return small


def widths(result):
    return [(g["before"], g["after"]) for g in result["groups"] if not g["frozen"]]


class Sparse(Builder):
    """Half of the channels that `half` returns are always 0, so cutting them changes nothing."""

    def mask(self, width, groups=1):
        """The same for every call, so that residual sums stay dead."""
        each = width // groups
        return np.tile(np.random.default_rng(each).permutation(each) % 2, groups).astype("f4")

    def half(self, x, width, kernel=3, groups=1, **options):
        y = self.conv(x, width, kernel, bias=False, **options)
        alive, (shift, mean, scale) = self.mask(width, groups), self.random.random((3, width))
        norm = (scale + 0.5) * alive, shift * alive, mean, scale + 1
        return self.node("Relu", self.node("BatchNormalization", y, *norm))

    def literal(self, value):
        tensor = numpy_helper.from_array(np.asarray(value))
        return self.node("Constant", value=tensor, name=f"literal{len(self.nodes)}")


def residual(net):
    x = net.half(net.input, 8)
    x = net.node("Add", x, net.half(net.half(x, 12), 8))
    x = net.node("MaxPool", x, kernel_shape=[2, 2])
    x = net.node("PRelu", net.node("Mul", net.weights(1, 8, 1, 1), x), net.weights(8, 1, 1))
    net.classify(x, 5)
    return [8, 12]


def depthwise_and_excite(net):
    x = net.conv(net.half(net.input, 8), 16, group=8, bias=False)
    squeezed = net.half(net.node("GlobalAveragePool", x), 6, 1)
    x = net.node("Mul", x, net.node("Sigmoid", net.conv(squeezed, 16, 1)))
    net.conv(x, 3)
    return [8, 6]


def grouped(net):
    net.conv(net.half(net.half(net.input, 12, groups=2), 16, groups=2, group=2), 3)
    return [12, 16]


def concatenated(net):
    first = net.half(net.input, 8)
    x = net.node("Concat", first, net.input, net.half(first, 6), first, axis=-3)
    x = net.node("Concat", x, x, axis=2)
    net.conv(net.node("Mul", x, net.weights(25, 1, 1)), 4, inputs=25)
    return [8, 6]


def channels_last(net):
    x = net.node("Transpose", net.half(net.input, 8), perm=[0, 2, 3, 1])
    x = net.node(
        "MatMul", net.node("Reshape", x, [2, 288]), net.random.random((288, 6)) * net.mask(6)
    )
    net.node("Gemm", net.node("Tanh", x), net.weights(6, 4), net.weights(1, 4))
    return [8, 6]


def computed_weights(net):
    x = net.node("Flatten", net.half(net.input, 4))
    flat = net.literal((net.random.normal(0, 0.1, (144, 6)) * net.mask(6)).T.astype("f4").ravel())
    weights = net.node("Transpose", net.node("Reshape", flat, net.literal([6, 144])))
    x = net.node("MatMul", x, net.node("Identity", weights))
    net.node("MatMul", x, net.node("Mul", net.weights(6, 3), net.weights(6, 1)))
    return [4, 6]


def computed_shapes(net):
    x = net.node("ReduceMean", net.half(net.input, 8), axes=[2, 3], keepdims=0)
    batch = net.node("Gather", net.node("Shape", x), [0])
    x = net.node("Reshape", x, net.node("Concat", batch, [8], [1, 1], axis=0))
    x = net.half(x, 6, 1, inputs=8)
    x = net.node("Reshape", x, net.node("Slice", net.node("Shape", x), [0], [2]))
    net.gemm(x, 3, 6)
    return [8, 6]


def shared_constants(net):
    weights, shape, ends = net.weights(4, 288, scale=0.1), net.constant([2, 288]), []
    for width, stride in (8, 1), (32, 2):
        x = net.node("Reshape", net.half(net.input, width, stride=stride), shape)
        ends.append(net.node("Gemm", x, net.node("Identity", weights), transB=1))
    net.node("Add", *ends)
    return [8, 32]


def other_axes(net):
    x = net.node("Pad", net.half(net.input, 8), [0, 0, 1, 0, 0, 0, 0, 2])
    x = net.node("Resize", net.node("Slice", x, [1], [5], [-1]), "", "", [2, 8, 14, 8])
    x = net.node("Gather", net.node("Mul", x, net.node("Softmax", x)), 1, axis=2)
    net.conv(x, 3, [3], inputs=8)
    return [8]


@pytest.mark.parametrize(
    "build",
    [
        residual,
        depthwise_and_excite,
        grouped,
        concatenated,
        channels_last,
        computed_weights,
        computed_shapes,
        shared_constants,
        other_axes,
    ],
)
def test_cutting_dead_channels_changes_nothing(chirpline, build):
    net = Sparse([2, 3, 6, 6])
    before = build(net)
    model = net.model(classes="a,b")
    result = prune(chirpline, model, "--keep", 0.5)
    assert widths(result) == [(width, width // 2) for width in before]
    assert result["pruned"]["operations"] < result["original"]["operations"]
    small, x = written(chirpline, model), noise_for(model)
    expected = networks.reference(model, x)
    assert np.ptp(expected) > 0.01
    np.testing.assert_allclose(networks.reference(small, x), expected, atol=1e-4)


def test_importance_ignores_a_scale_that_the_next_layer_undoes(chirpline):
    net = Builder([1, 4])
    scale = np.array([100, 1, 0.01, 1])
    x = net.node("Relu", net.node("MatMul", net.input, np.diag(scale)))
    net.node("MatMul", x, np.diag([1, 2, 3, 4] / scale))
    model = net.model()
    assert prune(chirpline, model, "--widths", 2)["pruned"]["importance_kept"] == pytest.approx(
        25 / 30
    )
    kept = networks.reference(written(chirpline, model), np.ones((1, 4), "f4"))
    np.testing.assert_allclose(kept, [[0, 0, 3, 4]], rtol=1e-5)


def shuffle(net, x):
    x = net.node("Transpose", net.node("Reshape", x, [1, 2, 4, 4, 4]), perm=[0, 2, 1, 3, 4])
    return net.node("Reshape", x, [1, 8, 4, 4])


@pytest.mark.parametrize(
    ("obstacle", "reason"),
    [
        (lambda net, x: net.node("Softmax", x, axis=1), "works across its channels"),
        (lambda net, x: net.node("Slice", x, [7], [-9], [1], [-1]), "works across its channels"),
        (lambda net, x: net.node("Add", x, net.input), "joins it to the model's input"),
        (lambda net, x: net.node("MatMul", x, net.weights(4, 4)), "works along another axis"),
        (lambda net, x: net.node("Reshape", x, net.node("Shape", net.input)), "a trial cut fails"),
        (shuffle, "spreads its channels"),
    ],
)
def test_what_is_not_understood_freezes_only_its_group(chirpline, obstacle, reason):
    net = Builder([1, 8, 4, 4])
    net.conv(net.conv(obstacle(net, net.conv(net.input, 8)), 6, inputs=8), 3)
    model = net.model()
    result = prune(chirpline, model, "--keep", 0.5)
    assert reason in result["groups"][0]["frozen"]
    assert widths(result) == [(6, 3)]
    output = networks.reference(written(chirpline, model), noise_for(model))
    assert output.shape == (1, 3, 4, 4)


def test_every_output_keeps_its_channels(chirpline):
    net = Builder([1, 3, 4, 4])
    first = net.conv(net.input, 8)
    second = net.conv(first, 7)
    model = net.model(net.conv(net.conv(second, 6), 5), first, net.conv(second, 4))
    assert widths(prune(chirpline, model, "--keep", 0.5)) == [(6, 3)]
    written(chirpline, model)


@pytest.mark.parametrize("build", [networks.resnet18, networks.mobilenet])
def test_widths_and_their_uniform_twin(chirpline, build):
    model = build(32, (16, 24, 32, 40), 10)
    full = [before for before, _ in widths(prune(chirpline, model, "--keep", 1))]
    assert len(full) == {networks.resnet18: 12, networks.mobilenet: 15}[build]
    asked = [width // (1 + i % 2) for i, width in enumerate(full)]
    words = "--widths", ",".join(map(str, asked)), "--uniform-output", "even.onnx"
    result = prune(chirpline, model, *words)
    assert [after for _, after in widths(result)] == asked
    assert result["uniform"]["operations"] == pytest.approx(result["pruned"]["operations"], 0.03)
    for key, name in ("pruned", "small.onnx"), ("uniform", "even.onnx"):
        small = written(chirpline, model, name)
        assert networks.reference(small, networks.noise([3, 3, 32, 32])).shape == (3, 10)
        assert result[key]["parameters"] == sum(np.prod(c.dims) for c in small.graph.initializer)


def test_real_models(chirpline, data):
    model = onnx.load(str(data / "networks/mnist-cnn.onnx"))
    assert widths(prune(chirpline, model, "--keep", 0.5)) == [(8, 4), (16, 8)]
    output = networks.reference(written(chirpline, model), networks.noise([1, 1, 28, 28]))
    assert output.shape == (1, 10)
    model = onnx.load(str(data / "networks/mnist-binary.onnx"))
    assert widths(prune(chirpline, model, "--widths", "32,48,16")) == [(64, 32), (64, 48), (64, 16)]
    shapes = [c.dims for c in written(chirpline, model).graph.initializer if len(c.dims) == 2]
    assert shapes == [[32, 784], [48, 32], [16, 48], [10, 16]]


def tiny():
    net = Builder([1, 3, 8, 8])
    net.classify(net.conv(net.input, 16), 4)
    return net.model()


TIMED = "--device", "cpu", "--threads", 1, "--limit-s", 0.05


def test_a_model_that_meets_the_deadline_is_unchanged(chirpline):
    model = tiny()
    result = prune(chirpline, model, "--deadline-s", 1e6, *TIMED)
    assert (result["verdict"], result["unchanged"], result["probes"]) == ("met", True, 0)
    assert written(chirpline, model).graph.initializer == model.graph.initializer
    words = "prune", "model.onnx", "-o", "small.onnx", "--deadline-s", 1e6, *TIMED
    assert "met without pruning" in chirpline(*words).stdout


def test_an_unreachable_deadline_writes_nothing(chirpline):
    words = "--deadline-s", 1e-12, "--uniform-output", "even.onnx", *TIMED
    result = prune(chirpline, tiny(), *words, code=3)
    assert (result["verdict"], result["output"]) == ("unreachable", None)
    assert result["pruned"]["latency_s"]["p999"] >= result["pruned"]["latency_s"]["median"] > 0
    assert [path.name for path in chirpline.folder.iterdir()] == ["model.onnx"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o small.onnx", "found none"),
        ("-o small.onnx --keep 0.5 --deadline-s 1", "found several"),
        ("-o small.onnx --deadline-s 0", "--deadline-s"),
        ("-o ./model.onnx --keep 0.5", "would replace the model"),
        ("-o small.onnx --keep 0.5 --uniform-output model.onnx", "would replace the model"),
        ("-o small.onnx --keep 0.5 --uniform-output small.onnx", "the same file"),
        ("-o model.onnx.data --keep 0.5", "ends in .onnx"),
        ("-o small.onnx --widths 4,4", "expected 1, one for each group"),
        ("-o small.onnx --widths 17", "expected 2 to 16 channels"),
        ("-o small.onnx --widths 4.5", "found 4.5"),
    ],
)
def test_refusals(chirpline, words, message):
    networks.save(tiny(), chirpline.folder / "model.onnx")
    assert message in chirpline.refuses("prune", "model.onnx", *words.split())
    assert [path.name for path in chirpline.folder.iterdir()] == ["model.onnx"]
