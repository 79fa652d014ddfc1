"""Seeded graphs of four-axis tensors, in which results are read twice, reshaped and joined at will.

A step takes the builder, a tensor and its shape, and gives a new tensor and its shape."""

import math

import numpy as np
from networks import Builder


def choose(net, *options):
    return options[net.random.integers(len(options))]


def gains(net, shape):
    return net.random.uniform(0.7, 1.3, shape) * net.random.choice([-1, 1], shape)


def earlier(net, shape):
    """Any tensor of that shape so far, or else a constant."""
    return choose(net, *[name for name, own in net.made if own == shape][-3:], gains(net, shape))


def convolve(net, x, shape):
    n, channels, *sizes = shape
    group = choose(net, 1, 1, channels)
    filters = choose(net, channels, group * 2)
    if choose(net, True, False):
        return net.conv(x, filters, 3, group=group, inputs=channels, gain=1), [n, filters, *sizes]
    stride, padding = choose(net, 1, 2), choose(net, "SAME_UPPER", "SAME_LOWER")
    y = net.conv(x, filters, 2, stride, bias=False, inputs=channels, gain=1, auto_pad=padding)
    return y, [n, filters, *(-(-size // stride) for size in sizes)]


def pad(net, x, shape):
    mode = choose(net, "constant", "constant", "edge", "reflect" if min(shape[2:]) > 2 else "edge")
    pads = net.random.integers(0, 3, (2, 4)) * [
        0,
        mode == "constant" and choose(net, 0, 0, 1),
        1,
        1,
    ]
    y = net.node("Pad", x, pads.ravel(), choose(net, 0.0, 0.0, 1.5), mode=mode)
    padded = (shape + pads.sum(0)).tolist()
    return convolve(net, y, padded) if choose(net, True, False) else (y, padded)


def pool(net, x, shape):
    op, options = choose(net, ("MaxPool", {}), ("AveragePool", {"count_include_pad": 1}))
    x = net.node("Neg", x)  # or ONNX Runtime would fuse a Pad, and then refuse its own pads
    y = net.node(op, x, kernel_shape=[3, 3], pads=[1] * 4, strides=[1, 2], **options)
    return y, [*shape[:3], (shape[3] + 1) // 2]


def multiply(net, x, shape):
    *stack, rows, inner = shape
    if choose(net, True, False, False):
        other = earlier(net, shape)
        y = net.node("MatMul", x, net.node("Transpose", other, perm=[0, 1, 3, 2]))
        return net.node("Tanh", y), [*stack, rows, rows]
    if choose(net, True, False):
        x, rows, inner = net.node("Transpose", x, perm=[0, 1, 3, 2]), inner, rows
    own = choose(net, [], [], stack[1:], [stack[0], 1])
    weights = net.weights(*own, inner, 4, scale=inner**-0.5)
    return net.node("MatMul", x, weights), [*stack, rows, 4]


def gemm(net, x, shape):
    flat, inner = net.node("Flatten", x, axis=2), shape[2] * shape[3]
    addend = gains(net, choose(net, [6], [1], [shape[0] * shape[1], 1], [shape[0] * shape[1], 6]))
    weights = net.weights(inner, 6, scale=inner**-0.5)
    y = net.node("Gemm", flat, weights, addend, alpha=choose(net, 1.0, -0.5), beta=0.7)
    return net.node("Reshape", y, [*shape[:2], 2, 3]), [*shape[:2], 2, 3]


def scale(net, x, shape):
    own = choose(net, [], [shape[1], 1, 1], [shape[1], 1, 1], shape[3:], [shape[2], 1], shape)
    op = choose(net, "Add", "Sub", "Mul", "Div", "BatchNormalization")
    if op == "BatchNormalization":
        net.channels[x] = shape[1]
        return net.batch_norm(x), shape
    operands = x, gains(net, own)
    return net.node(op, *operands[:: 1 if op == "Div" else choose(net, 1, -1)]), shape


def combine(net, x, shape):
    operands = x, earlier(net, shape)
    op = choose(net, "Add", "Add", "Add", "Sub", "Max", "Min", "Mean")
    return net.node(op, *operands[:: choose(net, 1, -1)]), shape


def activate(net, x, shape):
    op = choose(net, "Relu", "Sigmoid", "HardSigmoid", "Celu", "Selu", "PRelu", "Clip", "Softmax")
    extra = {"PRelu": [gains(net, [shape[1], 1, 1])], "Clip": [-0.5, 1.0]}.get(op, [])
    y = net.node(op, x, *extra)
    if "Sigmoid" in op:
        y = net.node("Mul", y, choose(net, x, x, earlier(net, shape)))
    return y, shape


def move(net, x, shape):
    order = net.random.permutation(4)
    moved = [shape[axis] for axis in order]
    if choose(net, True, False):
        return net.node("Reshape", x, moved), moved
    return net.node("Transpose", x, perm=order.tolist()), moved


def resize(net, x, shape):
    axis = choose(net, 1, 2, 3)
    size, kind = shape[axis], choose(net, "Concat", "Slice", "Gather", "ReduceMean", "Resize")
    if kind == "Concat":
        y, size = net.node(kind, earlier(net, shape), x, axis=axis), 2 * size
    elif kind == "Slice":
        y, size = net.node(kind, x, [-1], [-99], [axis], [-2]), (size + 1) // 2
    elif kind == "Gather":
        y, size = net.node(kind, x, net.random.integers(-size, size, 3), axis=axis), 3
    elif kind == "ReduceMean":
        y, size = net.node(kind, x, axes=[axis]), 1
    else:
        axis, size = 3, 5
        y = net.node(kind, x, "", "", [*shape[:3], size], mode=choose(net, "nearest", "linear"))
    return y, [*shape[:axis], size, *shape[axis + 1 :]]


STEPS = [convolve, scale, combine, activate] * 3 + [scale, pad, pool, multiply, gemm, move, resize]


def graph(seed, shape, chains=30, length=8):
    """Many chains from one input, so that one run tests them all. The nodes are shuffled."""
    net = Builder(shape, seed)
    ends = []
    for _ in range(chains):
        x, own = net.input, list(shape)
        net.made = [(x, own)]
        for _ in range(length):
            x, own = (choose(net, *STEPS) if math.prod(own) < 3000 else pool)(net, x, own)
            net.made.append((x, own))
        ends += [net.node("Reshape", name, [-1]) for name in (x, choose(net, *net.made)[0])]
    model = net.model(net.node("Concat", *ends, axis=0))
    del model.graph.node[:]
    model.graph.node.extend(net.nodes[i] for i in np.argsort(net.random.random(len(net.nodes))))
    return model
