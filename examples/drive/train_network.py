"""The detector: its layers, what it is taught to say of each cell, and its ONNX form.

sightings.c reads the grid, so the constants here must stay as they are there and in car.h."""

# mypy: disable-error-code="import-not-found, import-untyped, misc"
import math
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional as fn

WIDTH, HEIGHT, FOCAL_PIXELS, PITCH_RAD, CAMERA_HEIGHT_M = 160, 96, 100.0, 0.2, 0.2
CELL_PIXELS, SKY_ROWS, KINDS = 8, 24, 3
GRID = (HEIGHT - SKY_ROWS) // CELL_PIXELS, WIDTH // CELL_PIXELS

# The planes of the output. Those from LEFT to SIZE are measures, which are regressed.
OBJECT, KIND = 0, 1
LEFT, TOP, RIGHT, BOTTOM, FOOT_U, FOOT_V, SIZE, DOUBT, PLANES = range(
    KIND + KINDS, KIND + KINDS + 9
)
# A target has the same planes, but KIND holds the kind's number, and these two hold weights.
JUDGED, MEASURED = KIND + 1, KIND + 2

# An object that is further, or more hidden, may be reported or not.
FURTHEST_M, LEAST_SHOWN = 5.0, 0.5

# Channels, kernel, stride and dilation, which lets a cell see the whole of a near object.
LAYERS = (16, 6, 4, 1), (16, 3, 1, 1), (24, 4, 2, 1), (24, 3, 1, 1), (24, 3, 1, 2), (24, 3, 1, 3)
MID_LEVEL, LEVEL_SPREAD = 96.0, 64.0


class Detector(nn.Module):
    """From bytes [picture][line][pixel][colour] to [picture][plane][row][column]."""

    def __init__(self) -> None:
        super().__init__()
        self.blocks = nn.ModuleList()
        before = 3
        for channels, kernel, stride, dilation in LAYERS:
            pad = (dilation * (kernel - 1) + 1 - stride) // 2
            conv = nn.Conv2d(before, channels, kernel, stride, pad, dilation, bias=False)
            self.blocks.append(nn.Sequential(conv, nn.BatchNorm2d(channels)))
            before = channels
        self.blocks.append(nn.Sequential(nn.Conv2d(before, 48, 1, bias=False), nn.BatchNorm2d(48)))
        self.head = nn.Conv2d(48, PLANES, 1)
        nn.init.constant_(self.head.bias[OBJECT], -3.0)  # most cells are empty

    def forward(self, pictures: Tensor) -> Any:
        x = (pictures[:, SKY_ROWS:].permute(0, 3, 1, 2) - MID_LEVEL) / LEVEL_SPREAD
        for block in self.blocks:
            y = block(x)
            x = fn.relu(y + x if is_residual(block) else y)
        return self.head(x)


def is_residual(block: nn.Sequential) -> bool:
    return bool(block[0].in_channels == block[0].out_channels and block[0].stride == (1, 1))


def project(x_m: float, y_m: float) -> tuple[float, float]:
    """Where a point of the ground is in the picture."""
    depth_m = x_m * math.cos(PITCH_RAD) + CAMERA_HEIGHT_M * math.sin(PITCH_RAD)
    below_m = CAMERA_HEIGHT_M * math.cos(PITCH_RAD) - x_m * math.sin(PITCH_RAD)
    return WIDTH / 2 - FOCAL_PIXELS * y_m / depth_m, HEIGHT / 2 + FOCAL_PIXELS * below_m / depth_m


def target_for(sightings: list[dict[str, float]]) -> NDArray[np.float32]:
    """Cells at the middle of what shows of an object must find it. Those around them may, and then
    must measure it as well. No other cell may."""
    target = np.zeros((PLANES, *GRID), np.float32)
    target[JUDGED] = 1
    v, u = (np.indices(GRID) + 0.5) * CELL_PIXELS + np.array([SKY_ROWS, 0])[:, None, None]
    for seen in sorted(sightings, key=lambda seen: -seen["x_m"]):
        left, right = np.clip([seen["left"], seen["right"]], 0, WIDTH)
        top, bottom = np.clip([seen["top"], seen["bottom"]], SKY_ROWS, HEIGHT)
        shown = (right - left) * (bottom - top)
        whole = (seen["right"] - seen["left"]) * (seen["bottom"] - seen["top"])
        # What is right in front overflows the picture, and matters most.
        plain = seen["confidence"] >= LEAST_SHOWN * (shown / whole if shown > 600 else 1)
        beyond = np.maximum(
            np.abs(u - (left + right) / 2) - max(CELL_PIXELS / 2, (right - left) / 6),
            np.abs(v - (top + bottom) / 2) - max(CELL_PIXELS / 2, (bottom - top) / 6),
        )
        core = beyond <= 0
        around = (beyond <= 3 + math.sqrt(shown) / 10) & (target[OBJECT] == 0) | core
        target[JUDGED][around] = 0
        if plain and seen["x_m"] <= FURTHEST_M:
            target[OBJECT][core] = target[JUDGED][core] = 1
        target[OBJECT][around & (target[JUDGED] == 0)] = 0
        foot_u, foot_v = project(max(seen["x_m"], 0.01), seen["y_m"])
        box = seen["left"] - u, seen["top"] - v, seen["right"] - u, seen["bottom"] - v
        pixels = np.array([*box, foot_u - u, foot_v - v])
        target[LEFT:SIZE, around] = np.arcsinh(pixels[:, around] / 4)
        target[KIND][around], target[SIZE][around] = seen["kind"], math.log(seen["width_m"])
        target[MEASURED][around] = (1 if plain else 0.3) / math.sqrt(max(around.sum(), 1))
    return target


def loss_of(grid: Tensor, target: Tensor) -> Any:
    found = fn.binary_cross_entropy_with_logits(
        grid[:, OBJECT], target[:, OBJECT], target[:, JUDGED], reduction="sum"
    )
    cells = target[:, MEASURED] > 0
    said, true = grid.permute(0, 2, 3, 1)[cells], target.permute(0, 2, 3, 1)[cells]
    misses = (said[:, LEFT:DOUBT] - true[:, LEFT:DOUBT]).abs()
    # Laplace's likelihood is greatest where the doubt is the logarithm of the mean miss.
    doubt = misses[:, FOOT_V - LEFT].detach() * torch.exp(-said[:, DOUBT]) + said[:, DOUBT]
    kind = fn.cross_entropy(said[:, KIND:LEFT], true[:, KIND].long(), reduction="none")
    measures = misses @ torch.tensor([0.7, 0.7, 0.7, 0.7, 1.5, 6.0, 1.0])
    return (found + true[:, MEASURED] @ (measures + 0.7 * kind + 0.3 * doubt)) / len(grid)


def to_onnx(network: Detector) -> onnx.ModelProto:
    """Weights are stored as float16, which halves the file. Chirpline computes in float32."""
    nodes: list[onnx.NodeProto] = []
    constants: list[onnx.TensorProto] = []

    def add(kind: str, *inputs: Any, **attributes: Any) -> str:
        names = []
        for given in inputs:
            names.append(given if isinstance(given, str) else f"c{len(constants)}")
            if not isinstance(given, str):
                constants.append(numpy_helper.from_array(np.asarray(given), names[-1]))
        nodes.append(helper.make_node(kind, names, [f"t{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def add_conv(x: str, conv: nn.Conv2d) -> str:
        weights = add("Cast", conv.weight.detach().half().numpy(), to=onnx.TensorProto.FLOAT)
        window = {"strides": conv.stride, "pads": conv.padding * 2, "dilations": conv.dilation}
        return add("Conv", x, weights, conv.bias.detach().numpy(), **window)

    x = add("Transpose", add("Slice", "picture", [SKY_ROWS], [HEIGHT], [1]), perm=[0, 3, 1, 2])
    x = add("Div", add("Sub", x, np.float32(MID_LEVEL)), np.float32(LEVEL_SPREAD))
    for block in network.eval().blocks:
        y = add_conv(x, nn.utils.fuse_conv_bn_eval(*block))
        x = add("Relu", add("Add", y, x) if is_residual(block) else y)
    add_conv(x, network.head)
    nodes[-1].output[0] = "grid"
    real = onnx.TensorProto.FLOAT
    inputs = [helper.make_tensor_value_info("picture", real, [1, HEIGHT, WIDTH, 3])]
    outputs = [helper.make_tensor_value_info("grid", real, [1, PLANES, *GRID])]
    return helper.make_model(
        helper.make_graph(nodes, "sightings", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", 13)],
        ir_version=7,
        doc_string="Trained on simulated pictures only, with the simulator's labels.",
    )
