#!/usr/bin/env python3
"""Fine-tunes a pruned ONNX model in PyTorch, and writes the weights back into the same graph.

    finetune.py small.onnx inputs.npy --labels labels.npy -o tuned.onnx
    finetune.py small.onnx inputs.npy --teacher model.onnx -o tuned.onnx

The inputs are [sample, ...], as the model takes them. With --teacher the model learns the
original's outputs, which needs no labels. The last samples are held out, to score it before and
after. No shape changes, so the latency stays what it was. It needs torch, onnx and numpy.
"""

# mypy: disable-error-code="import-not-found, import-untyped, misc"

import argparse
import functools
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional as fn

Attributes = dict[str, Any]


def pad_window(x: Tensor, kernel: list[int], a: Attributes, value: float = 0) -> Tensor:
    """ONNX may pad the two ends of an axis differently, which PyTorch's layers cannot."""
    rank = len(kernel)
    pads = list(a.get("pads", [0] * 2 * rank))
    mode = a.get("auto_pad", b"NOTSET")
    for axis in range(rank if mode.startswith(b"SAME") else 0):
        stride, size = a.get("strides", [1] * rank)[axis], x.shape[2 + axis]
        reach = (kernel[axis] - 1) * a.get("dilations", [1] * rank)[axis] + 1
        total = max((math.ceil(size / stride) - 1) * stride + reach - size, 0)
        pads[axis] = (total + (mode == b"SAME_LOWER")) // 2
        pads[rank + axis] = total - pads[axis]
    return fn.pad(x, last_axis_first(pads), value=value)


def last_axis_first(pads: list[int]) -> list[int]:
    rank = len(pads) // 2
    return [pads[end + axis] for axis in reversed(range(rank)) for end in (0, rank)]


def conv(a: Attributes, x: Tensor, w: Tensor, b: Tensor | None = None) -> Any:
    layer = getattr(fn, f"conv{w.dim() - 2}d")
    padded = pad_window(x, list(w.shape[2:]), a)
    return layer(padded, w, b, a.get("strides", 1), 0, a.get("dilations", 1), a.get("group", 1))


def max_pool(a: Attributes, x: Tensor) -> Any:
    kernel, ceil = a["kernel_shape"], bool(a.get("ceil_mode"))
    padded = pad_window(x, kernel, a, -math.inf)
    layer = getattr(fn, f"max_pool{len(kernel)}d")
    return layer(padded, kernel, a.get("strides", 1), 0, a.get("dilations", 1), ceil)


def average_pool(a: Attributes, x: Tensor) -> Any:
    kernel, ceil = a["kernel_shape"], bool(a.get("ceil_mode"))
    layer = getattr(fn, f"avg_pool{len(kernel)}d")
    counted = pad_window(torch.ones_like(x[:1, :1]), kernel, a, a.get("count_include_pad", 0))
    window = kernel, a.get("strides", 1), 0, ceil
    return layer(pad_window(x, kernel, a), *window) / layer(counted, *window)


def gemm(a: Attributes, x: Tensor, w: Tensor, c: Tensor | None = None) -> Any:
    y = a.get("alpha", 1) * (x.T if a.get("transA") else x) @ (w.T if a.get("transB") else w)
    return y if c is None else y + a.get("beta", 1) * c


def batch_norm(a: Attributes, x: Tensor, *operands: Tensor) -> Any:
    """Pruning changes the statistics, so training gathers them anew."""
    scale, bias, mean, variance = operands
    return fn.batch_norm(x, mean, variance, scale, bias, a["train"], eps=a.get("epsilon", 1e-5))


def bipolar(_: Attributes, x: Tensor, scale: Tensor) -> Tensor:
    """The sign has no gradient, so that of a clip to [-1, 1] stands in for it."""
    clipped = x.clamp(-1, 1)
    return (torch.where(x >= 0, 1.0, -1.0) + (clipped - clipped.detach())) * scale


def axes_of(a: Attributes, axes: Tensor | None) -> Any:
    return a.get("axes") if axes is None else axes.tolist()


def unsqueeze(a: Attributes, x: Tensor, axes: Tensor | None = None) -> Tensor:
    places = axes_of(a, axes)
    for axis in sorted(place % (x.dim() + len(places)) for place in places):
        x = x.unsqueeze(axis)
    return x


def slice_axes(a: Attributes, x: Tensor, *operands: Tensor | None) -> Tensor:
    names = "starts", "ends", "axes", "steps"
    a = a | {n: v.tolist() for n, v in zip(names, operands, strict=False) if v is not None}
    index = [slice(None)] * x.dim()
    for i, axis in enumerate(a.get("axes", range(len(a["starts"])))):
        index[axis] = slice(a["starts"][i], a["ends"][i], a["steps"][i] if "steps" in a else 1)
    return x[tuple(index)]


def pad(a: Attributes, x: Tensor, pads: Tensor | None = None, value: Tensor | None = None) -> Any:
    if a.get("mode", b"constant") != b"constant":
        raise ValueError("only constant padding is supported")
    ends = last_axis_first(a["pads"] if pads is None else pads.tolist())
    return fn.pad(x, ends, value=a.get("value", 0) if value is None else value.item())


def clip(a: Attributes, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Any:
    return x.clamp(
        a.get("min", -math.inf) if low is None else low.item(),
        a.get("max", math.inf) if high is None else high.item(),
    )


def reduction(how: Any) -> Callable[..., Any]:
    return lambda a, x, axes=None: how(
        x, axes_of(a, axes) or list(range(x.dim())), keepdim=bool(a.get("keepdims", 1))
    )


def plain(how: Any) -> Callable[..., Any]:
    return lambda _, *operands: how(*operands)


def variadic(how: Any) -> Callable[..., Any]:
    return lambda _, *operands: functools.reduce(how, operands)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{op: plain(getattr(torch, op.lower())) for op in ("Abs", "Erf", "Exp", "Log", "MatMul")},
    **{op: plain(getattr(torch, op.lower())) for op in ("Add", "Mul", "Neg", "Pow", "Relu", "Sub")},
    **{op: plain(getattr(torch, op.lower())) for op in ("Sigmoid", "Sqrt", "Tanh")},
    **{op: plain(getattr(fn, op.lower())) for op in ("HardSwish", "Mish", "Selu", "Softplus")},
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "BipolarQuant": bipolar,
    "Cast": lambda a, x: x.float() if a["to"] in (1, 10, 11, 16) else x.long(),
    "Clip": clip,
    "Concat": lambda a, *xs: torch.cat(xs, a["axis"]),
    "Conv": conv,
    "Div": lambda _, x, y: x / y if x.is_floating_point() else x // y,
    "Dropout": lambda _, x, *__: x,
    "Elu": lambda a, x: fn.elu(x, a.get("alpha", 1)),
    "Flatten": lambda a, x: x.reshape(math.prod(x.shape[: a.get("axis", 1)]), -1),
    "Gather": lambda a, x, i: x[(slice(None),) * (a.get("axis", 0) % x.dim()) + (i,)],
    "Gelu": lambda a, x: fn.gelu(x, approximate=a.get("approximate", b"none").decode()),
    "Gemm": gemm,
    "GlobalAveragePool": lambda _, x: x.mean(list(range(2, x.dim())), keepdim=True),
    "GlobalMaxPool": lambda _, x: x.amax(list(range(2, x.dim())), keepdim=True),
    "HardSigmoid": lambda a, x: (a.get("alpha", 0.2) * x + a.get("beta", 0.5)).clamp(0, 1),
    "Identity": lambda _, x: x,
    "LeakyRelu": lambda a, x: fn.leaky_relu(x, a.get("alpha", 0.01)),
    "LogSoftmax": lambda a, x: x.log_softmax(a.get("axis", -1)),
    "Max": variadic(torch.maximum),
    "MaxPool": max_pool,
    "Min": variadic(torch.minimum),
    "Pad": pad,
    "PRelu": lambda _, x, slope: torch.where(x < 0, x * slope, x),
    "ReduceMax": reduction(torch.amax),
    "ReduceMean": reduction(torch.mean),
    "ReduceMin": reduction(torch.amin),
    "ReduceSum": reduction(torch.sum),
    "Reshape": lambda _, x, to: x.reshape([n or x.shape[i] for i, n in enumerate(to.tolist())]),
    "Shape": lambda a, x: torch.tensor(x.shape[a.get("start", 0) : a.get("end")], device=x.device),
    "Slice": slice_axes,
    "Softmax": lambda a, x: x.softmax(a.get("axis", -1)),
    "Squeeze": lambda a, x, axes=None: x.squeeze(axes_of(a, axes) or list(range(1, x.dim()))),
    "Sum": variadic(torch.add),
    "Transpose": lambda a, x: x.permute(a.get("perm", list(reversed(range(x.dim()))))),
    "Unsqueeze": unsqueeze,
}


class Network(torch.nn.Module):
    """An ONNX graph as a module. Its float constants are trained, except for single numbers."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.model = onnx.load(str(path))
        graph = self.model.graph
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.nodes = []
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].name == "value":
                self.constants[node.output[0]] = node.attribute[0].t
            elif node.op_type in OPERATORS:
                self.nodes.append(node)
            else:
                raise ValueError(f"{path}: add {node.op_type}, of node {node.name!r}, to OPERATORS")
        norms = [node for node in self.nodes if node.op_type == "BatchNormalization"]
        statistics = {name for node in norms for name in node.input[3:]}
        statistics |= {node.input[0] for node in self.nodes if node.output[0] in statistics}
        self.values = torch.nn.ParameterList()
        for name, tensor in self.constants.items():
            value = torch.tensor(numpy_helper.to_array(tensor))
            trained = value.is_floating_point() and value.numel() > 1 and name not in statistics
            value = value.float() if value.is_floating_point() else value
            self.values.append(torch.nn.Parameter(value, trained))
        self.input = next(each for each in graph.input if each.name not in self.constants)
        self.sizes = [size.dim_value for size in self.input.type.tensor_type.shape.dim]

    def forward(self, x: Tensor) -> Tensor:
        known = {**dict(zip(self.constants, self.values, strict=True)), self.input.name: x}
        varying = {self.input.name}
        for node in self.nodes:
            a = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            operands: list[Any] = [known[name] if name else None for name in node.input]
            if varying.intersection(node.input) and node.op_type != "Shape":
                varying.add(node.output[0])
                # A model that was exported for one size of batch has that size in its shapes.
                if node.op_type == "Reshape" and [int(operands[1][0])] == self.sizes[:1]:
                    operands[1] = torch.tensor([len(x), *operands[1][1:].tolist()])
            known[node.output[0]] = OPERATORS[node.op_type](a | {"train": self.training}, *operands)
        return known[self.model.graph.output[0].name]

    def save(self, path: Path) -> None:
        for tensor, value in zip(self.constants.values(), self.values, strict=True):
            array = value.detach().cpu().numpy().astype(numpy_helper.to_array(tensor).dtype)
            tensor.CopyFrom(numpy_helper.from_array(array, tensor.name))
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        partial.write_bytes(self.model.SerializeToString())
        partial.replace(path)


def predict(network: Network, inputs: Tensor, args: argparse.Namespace) -> Tensor:
    network.eval()
    with torch.no_grad():
        return torch.cat([network(x.to(args.device)).cpu() for x in inputs.split(args.batch)])


def loss_of(network: Network, outputs: Tensor, targets: Tensor) -> Tensor:
    if targets.is_floating_point():
        return fn.mse_loss(outputs, targets)
    if network.nodes[-1].op_type == "Softmax":
        outputs = outputs.clamp_min(1e-30).log()
    return fn.cross_entropy(outputs.flatten(1), targets)


def train(network: Network, inputs: Tensor, targets: Tensor, args: argparse.Namespace) -> None:
    batches = max(len(inputs) // args.batch, 1)
    optimizer = torch.optim.Adam([p for p in network.parameters() if p.requires_grad], args.rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * batches)
    network.train()
    for epoch in range(args.epochs):
        total = 0.0
        for chosen in torch.randperm(len(inputs)).tensor_split(batches):
            outputs = network(inputs[chosen].to(args.device))
            loss = loss_of(network, outputs, targets[chosen].to(args.device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / batches:.4g}", file=sys.stderr)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--labels", type=Path, help="a class from 0 for each sample")
    parser.add_argument("--teacher", type=Path, help="the original; labels then only score")
    parser.add_argument("--held-out", type=float, default=0.2, help="share of the samples (0.2)")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--rate", type=float, default=2e-3, help="Adam's, at the start (0.002)")
    parser.add_argument("--device", default="cpu", help="PyTorch's, such as cuda")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not args.labels and not args.teacher:
        parser.error("expected --labels, --teacher or both")
    if args.epochs < 1 or args.batch < 2 or not 0 < args.held_out < 1:
        parser.error("expected at least 1 epoch, a batch of 2, and --held-out between 0 and 1")
    sources = args.model, args.inputs, args.labels, args.teacher
    if any(path and path.resolve() == args.output.resolve() for path in sources):
        parser.error(f"{args.output}: the output would replace an input")
    return args


def load_inputs(path: Path, sizes: list[int]) -> Tensor:
    inputs = torch.tensor(np.load(path).astype(np.float32))
    if inputs.dim() == len(sizes) - 1:
        inputs = inputs.unsqueeze(1)
    pairs = zip(sizes[1:], inputs.shape[1:], strict=False)
    if sizes and (inputs.dim() != len(sizes) or any(size not in (0, own) for size, own in pairs)):
        raise ValueError(f"{path}: expected samples of {sizes[1:]}, found {list(inputs.shape[1:])}")
    return inputs


def load_labels(path: Path, count: int, classes: int) -> Tensor:
    labels = torch.tensor(np.load(path).astype(np.int64)).flatten()
    if len(labels) != count or labels.min() < 0 or labels.max() >= classes:
        raise ValueError(f"{path}: expected {count} classes from 0 to {classes - 1}")
    return labels


def finetune(args: argparse.Namespace) -> None:
    torch.manual_seed(args.seed)
    network = Network(args.model).to(args.device)
    inputs = load_inputs(args.inputs, network.sizes)
    split = len(inputs) - math.ceil(args.held_out * len(inputs))
    if split < 2:
        raise ValueError(f"{args.inputs}: {len(inputs)} samples are too few")
    before = predict(network, inputs[split:], args)
    labels = args.labels and load_labels(args.labels, len(inputs), before[0].numel())
    teacher = args.teacher and Network(args.teacher).to(args.device)
    targets = predict(teacher, inputs, args) if args.teacher else labels
    train(network, inputs[:split], targets[:split], args)
    network.save(args.output)
    truth = labels if args.labels else targets.flatten(1).argmax(1)
    scored = {"teacher": targets[split:]} if args.teacher and args.labels else {}
    scored |= {"before": before, "after": predict(network, inputs[split:], args)}
    for name, outputs in scored.items():
        right = (outputs.flatten(1).argmax(1) == truth[split:]).float().mean()
        print(f"{name:7} {right:.2%} {'right' if args.labels else 'as the teacher'}")


if __name__ == "__main__":
    try:
        finetune(parse_arguments())
    except (OSError, ValueError, DecodeError) as error:
        print(f"finetune.py: {error}", file=sys.stderr)
        sys.exit(2)
