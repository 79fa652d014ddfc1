"""The classifier in PyTorch, in a float and a binary form, and the same as an ONNX graph."""

# mypy: disable-error-code="import-not-found, misc"
from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

ROWS, BINS = 40, 128
TINY = 1e-12  # keeps the logarithm finite where pulses were lost
DEPTH = 10.0  # the most that is seen below a window's peak, in nepers of power: 43 dB
QONNX = "qonnx.custom_op.general"


class Shape(NamedTuple):
    """Of one block. Pairs are time and velocity."""

    filters: int
    kernel: tuple[int, int]
    stride: int
    padding: tuple[int, int]
    pool: tuple[int, int]


# The last block spans all velocities and sees about a second. It leaves [32][9 times][1].
SHAPES = (
    Shape(16, (5, 5), 2, (2, 2), (1, 2)),
    Shape(32, (3, 3), 1, (1, 1), (2, 2)),
    Shape(32, (3, 3), 1, (1, 1), (1, 4)),
    Shape(32, (2, 4), 1, (0, 0), (1, 1)),
)


def levels(power: Tensor) -> Tensor:
    """Log power above a floor: the window's mean, which is near the noise, or DEPTH below its peak
    if that is higher. So the radar's gain and units do not matter."""
    level = (power + TINY).log()
    peak, mean = level.amax((2, 3), keepdim=True), level.mean((2, 3), keepdim=True)
    return (level - torch.maximum(peak - DEPTH, mean)).relu()


def sign(values: Tensor) -> Tensor:
    """1 or -1, with the gradient of a clip to that range."""
    clipped = nn.functional.hardtanh(values)
    return clipped + ((values >= 0) * 2.0 - 1 - clipped).detach()


class Network(nn.Module):
    """Convolutions find features at each time, and their mean and maximum over time are classified,
    so it matters little when in a window something happens. In the binary form, all convolutions
    but the first multiply signs by signs."""

    def __init__(self, classes: int, binary: bool) -> None:
        super().__init__()
        self.binary = binary
        channels = [1, *(shape.filters for shape in SHAPES)]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(channels[i], shape.filters, shape.kernel, bias=False)
            for i, shape in enumerate(SHAPES)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(shape.filters) for shape in SHAPES)
        self.dense = nn.Linear(2 * channels[-1], classes)

    def forward(self, power: Tensor) -> Tensor:
        x = levels(power)
        for i, shape in enumerate(SHAPES):
            weights = self.convolutions[i].weight
            if i:
                x, weights = (sign(x), sign(weights)) if self.binary else (x.relu(), weights)
            x = nn.functional.conv2d(x, weights, None, shape.stride, shape.padding)
            x = x.contiguous(memory_format=torch.channels_last)  # which pools far quicker
            x = self.norms[i](nn.functional.max_pool2d(x, shape.pool))
        x = x.relu()
        return self.dense(torch.cat((x.mean((2, 3)), x.amax((2, 3))), 1))


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def constant(self, value: Tensor | float) -> str:
        name = f"c{len(self.constants)}"
        array = torch.as_tensor(value).detach().contiguous().numpy()
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def add(self, operator: str, *inputs: str | Tensor | float, **attributes: Any) -> str:
        name = f"{operator.lower()}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [name], **attributes))
        return name

    def sign(self, value: str | Tensor) -> str:
        return self.add("BipolarQuant", value, 1.0, domain=QONNX)


def add_levels(graph: Graph, power: str) -> str:
    level = graph.add("Log", graph.add("Add", power, TINY))
    lowest = graph.add("Sub", graph.add("ReduceMax", level, axes=[2, 3]), DEPTH)
    floor = graph.add("Max", lowest, graph.add("ReduceMean", level, axes=[2, 3]))
    return graph.add("Relu", graph.add("Sub", level, floor))


def add_blocks(graph: Graph, network: Network, x: str) -> str:
    for i, shape in enumerate(SHAPES):
        weights, norm = network.convolutions[i].weight, network.norms[i]
        if i and network.binary:
            x, weights = graph.sign(x), graph.sign(weights)
        elif i:
            x = graph.add("Relu", x)
        x = graph.add("Conv", x, weights, strides=[shape.stride] * 2, pads=shape.padding * 2)
        if shape.pool != (1, 1):
            x = graph.add("MaxPool", x, kernel_shape=shape.pool, strides=shape.pool)
        statistics = norm.running_mean, norm.running_var
        x = graph.add("BatchNormalization", x, norm.weight, norm.bias, *statistics)
    return graph.add("Relu", x)


def to_onnx(network: Network, labels: Sequence[str], origin: str) -> onnx.ModelProto:
    """From raw power [1][1][ROWS][BINS] to a probability for each label."""
    graph = Graph()
    x = add_blocks(graph, network, add_levels(graph, "power"))
    pooled = [graph.add(kind, x, axes=[2, 3], keepdims=0) for kind in ("ReduceMean", "ReduceMax")]
    x = graph.add("Concat", *pooled, axis=1)
    graph.add("Softmax", graph.add("Gemm", x, network.dense.weight, network.dense.bias, transB=1))
    graph.nodes[-1].output[0] = "probabilities"
    real = onnx.TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("power", real, [1, 1, ROWS, BINS])]
    outputs = [helper.make_tensor_value_info("probabilities", real, [1, len(labels)])]
    opsets = [helper.make_opsetid("", 13)] + [helper.make_opsetid(QONNX, 1)] * network.binary
    model = helper.make_model(
        helper.make_graph(graph.nodes, "activity", inputs, outputs, graph.constants),
        opset_imports=opsets,
        ir_version=7,
        doc_string=origin,
    )
    helper.set_model_props(model, {"labels": ",".join(labels)})
    return model
