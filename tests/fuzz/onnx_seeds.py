"""Small models for the fuzzer: ONNX's node tests, and networks whose nodes fuse."""

import networks
import node_cases
import numpy as np
import onnx


def with_constants(case):
    """The target gives a model one input, so the others become initializers."""
    model = onnx.load(str(case.model))
    first = 0 if node_cases.FOLDED.match(case.name) else 1
    if not first:
        model.graph.input.append(onnx.helper.make_tensor_value_info("unused", 1, [1]))
    for index, terminal in list(enumerate(case.terminals))[first:]:
        tensor = onnx.numpy_helper.from_array(case.array("input", index), terminal.name)
        model.graph.initializer.append(tensor)
    return model


def binary():
    net = networks.Builder(["batch", 4, 5, 5])

    def sign(x):
        return net.node("BipolarQuant", x, np.float32(1), domain=networks.QONNX)

    x = net.node("Conv", sign(net.input), sign(net.weights(2, 4, 3, 3)), pads=[1] * 4)
    net.channels[x] = 2
    x = net.node("MaxPool", sign(net.batch_norm(x)), kernel_shape=[2, 2], strides=[2, 2])
    net.node("MatMul", net.node("Flatten", x), sign(net.weights(8, 3)))
    return net.model()


def residual():
    net = networks.Builder(["batch", 2, 6, 6])
    x = net.node("Relu", net.batch_norm(net.conv(net.input, 2, group=2)))
    x = net.node("Clip", net.node("Add", net.conv(x, 2, 1), x), 0.0, 6.0)
    x = net.node("Mul", x, net.node("Sigmoid", x))
    size = net.node("Concat", net.node("Slice", net.node("Shape", x), [0], [1]), [-1], axis=0)
    net.node("Softmax", net.gemm(net.node("Reshape", x, size), 3, inputs=72))
    return net.model(classes="a,b,c")


def seeds():
    cases = [case for case in node_cases.claimed() if not case.refusal(0)]
    models = [binary(), residual(), *map(with_constants, cases)]
    return [model.SerializeToString() for model in models if model.ByteSize() < 4096]
