"""Builds seeded ONNX models for tests.

net = Builder([1, 3, 8, 8])
x = net.node("Relu", net.batch_norm(net.conv(net.input, 16, 3)))
path = save(net.model(net.gemm(net.node("Flatten", x), 10)), tmp_path / "model.onnx")
"""

import importlib
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

sys.path.append(str(Path(__file__).resolve().parents[2] / "build" / "python"))

QONNX = "qonnx.custom_op.general"
Shape = Sequence[int | str | None]


def noise(shape: Sequence[int], seed: int = 0) -> NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


class Builder:
    """Adds nodes in order. A tensor is its name; the input is "input", and sizes may be names."""

    input = "input"

    def __init__(self, shape: Shape, seed: int = 0, opset: int = 14) -> None:
        self.random = np.random.default_rng(seed)
        self.opset = opset
        self.inputs = [helper.make_tensor_value_info(self.input, TensorProto.FLOAT, shape)]
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        # The size of axis 1, where it is plain. Otherwise pass `inputs` to conv and gemm.
        self.channels: dict[str, Any] = {self.input: shape[1] if len(shape) > 1 else None}

    def constant(self, value: Any) -> str:
        """An array keeps its type, but doubles and Python's floats become float32."""
        array = np.asarray(value)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def weights(self, *shape: int, scale: float = 1.0) -> str:
        return self.constant(self.random.standard_normal(shape, dtype=np.float32) * scale)

    def node(self, op: str, *inputs: Any, **attributes: Any) -> str:
        """Inputs that are not names become constants. `name` and `domain` are the node's own."""
        name = attributes.pop("name", f"{op.lower()}{len(self.nodes)}")
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [name], name, **attributes))
        reshapes = op in ("Concat", "Flatten", "MatMul", "Reshape", "Slice", "Transpose")
        self.channels[name] = None if reshapes or not names else self.channels.get(names[0])
        return name

    def width(self, x: str) -> int:
        """The size of axis 1."""
        if not isinstance(self.channels[x], int):
            sizes = self.model(x).graph.output[0].type.tensor_type.shape.dim
            self.channels[x] = sizes[1].dim_value
        return int(self.channels[x])

    def conv(
        self,
        x: str,
        outputs: int,
        kernel: int | Sequence[int] = 3,
        stride: int = 1,
        *,
        group: int = 1,
        bias: bool = True,
        gain: float = 2.0,
        inputs: int | None = None,
        **attributes: Any,
    ) -> str:
        """Padded by half the kernel. It multiplies power by `gain`, and a Relu halves power."""
        sizes = [kernel, kernel] if isinstance(kernel, int) else list(kernel)
        shape = [(inputs or self.width(x)) // group, *sizes]
        operands = [self.weights(outputs, *shape, scale=math.sqrt(gain / math.prod(shape)))]
        if bias:
            operands.append(self.weights(outputs, scale=0.1))
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [size // 2 for size in sizes] * 2)
        attributes.setdefault("strides", [stride] * len(sizes))
        y = self.node("Conv", x, *operands, kernel_shape=sizes, group=group, **attributes)
        self.channels[y] = outputs
        return y

    def gemm(self, x: str, outputs: int, inputs: int | None = None, **attributes: Any) -> str:
        inputs = inputs or self.width(x)
        weights = self.weights(outputs, inputs, scale=1 / math.sqrt(inputs))
        y = self.node("Gemm", x, weights, self.weights(outputs, scale=0.1), transB=1, **attributes)
        self.channels[y] = outputs
        return y

    def batch_norm(self, x: str, scale: float = 1.0) -> str:
        width = self.width(x)
        gain, variance = self.random.uniform(0.8, 1.2, (2, width))
        shift, mean = self.random.normal(0, 0.1, (2, width))
        return self.node("BatchNormalization", x, gain * scale, shift, mean, variance)

    def classify(self, x: str, classes: int) -> str:
        pooled = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.gemm(pooled, classes, self.width(x))

    def model(self, *outputs: str, **metadata: str) -> Any:
        """The outputs, by default the last node's, get the shapes that ONNX can infer."""
        names = outputs or self.nodes[-1].output[:1]
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]
        # Inference is faster without the weights, of which it needs only the shapes.
        small = [c for c in self.constants if math.prod(c.dims) <= 64]
        large = [c for c in self.constants if math.prod(c.dims) > 64]
        stubs = [helper.make_tensor_value_info(c.name, c.data_type, c.dims) for c in large]
        graph = helper.make_graph(self.nodes, "test", self.inputs + stubs, ends, small)
        opsets = [helper.make_opsetid("", self.opset)]
        opsets += [helper.make_opsetid(d, 1) for d in sorted({n.domain for n in self.nodes} - {""})]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        model = onnx.shape_inference.infer_shapes(model)
        del model.graph.input[len(self.inputs) :]
        del model.graph.value_info[:]
        del model.graph.initializer[:]
        model.graph.initializer.extend(self.constants)
        helper.set_model_props(model, metadata)
        return model


def save(model: Any, path: Path) -> Path:
    path.write_bytes(model.SerializeToString())
    return path


def runtime() -> Any:
    """ONNX Runtime, which scripts/setup.sh installs. Without it a test is skipped, except in CI."""
    if os.environ.get("CHIRPLINE_REQUIRE_DATA"):
        return importlib.import_module("onnxruntime")
    return importlib.import_module("pytest").importorskip("onnxruntime")


def reference(model: Any, x: NDArray[Any]) -> NDArray[Any]:
    """ONNX Runtime's first output, for a model or its path."""
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    source = str(model) if isinstance(model, Path) else model.SerializeToString()
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return np.asarray(session.run(None, {session.get_inputs()[0].name: x})[0])


def resnet18(
    size: int = 224,
    widths: Sequence[int] = (64, 128, 256, 512),
    classes: int = 1000,
    batch: int | str = "batch",
    seed: int = 0,
) -> Any:
    """The layers of torchvision's ResNet-18, with batch norm unfolded."""
    net = Builder([batch, 3, size, size], seed)

    def unit(x: str, width: int, kernel: int, stride: int, scale: float = 1.0) -> str:
        return net.batch_norm(net.conv(x, width, kernel, stride, bias=False), scale)

    x = net.node("Relu", unit(net.input, widths[0], 7, 2, 0.5))
    x = net.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, width in enumerate(widths):
        for stride in (2 if stage else 1, 1):
            y = unit(net.node("Relu", unit(x, width, 3, stride)), width, 3, 1, 0.4)
            shortcut = unit(x, width, 1, stride, 0.8) if stride > 1 else x
            x = net.node("Relu", net.node("Add", y, shortcut))
    return net.model(net.classify(x, classes))


def mobilenet(
    size: int = 96,
    widths: Sequence[int] = (16, 24, 40, 80),
    classes: int = 10,
    batch: int | str = "batch",
    seed: int = 0,
) -> Any:
    """Inverted residual blocks: with Clip at first, then with HardSwish and squeeze-excite."""
    net = Builder([batch, 3, size, size], seed)

    def unit(x: str, width: int, kernel: int, stride: int = 1, **options: Any) -> str:
        return net.batch_norm(net.conv(x, width, kernel, stride, bias=False, **options))

    def excite(x: str, width: int) -> str:
        squeezed = net.node("Relu", net.conv(net.node("GlobalAveragePool", x), width // 4, 1))
        gate = net.node("HardSigmoid", net.conv(squeezed, width, 1), alpha=1 / 6)
        return net.node("Mul", x, gate)

    def block(x: str, width: int, stride: int, late: bool) -> str:
        def activate(y: str) -> str:
            return net.node("HardSwish", y) if late else net.node("Clip", y, 0.0, 6.0)

        inner = 4 * net.width(x)
        y = activate(unit(x, inner, 1))
        y = activate(unit(y, inner, 5 if late else 3, stride, group=inner))
        y = unit(excite(y, inner), width, 1, gain=3) if late else unit(y, width, 1, gain=0.4)
        return net.node("Add", y, x) if stride == 1 else y

    x = net.node("HardSwish", unit(net.input, widths[0], 3, 2))
    for stage, width in enumerate(widths[1:]):
        x = block(block(x, width, 2, stage > 0), width, 1, stage > 0)
    x = net.node("HardSwish", unit(x, 4 * widths[-1], 1))
    return net.model(net.classify(x, classes))
