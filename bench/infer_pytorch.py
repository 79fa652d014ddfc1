"""ResNet-18 on a GPU, in PyTorch under a CUDA graph and in Chirpline, at each precision.

The weights are seeded. Each time is by the host's clock, around a graph's launch and the wait for
its end, with the data on the GPU. An error is the largest difference from ONNX Runtime on the CPU,
over the largest output. It exits 3 if Chirpline is slower, unsteady, or in fp32 off by over 1e-4.

    python3 bench/infer_pytorch.py build/chirpline
"""

import argparse
import copy
import functools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np  # type: ignore[import-not-found]
import onnxruntime  # type: ignore[import-not-found]
import torch  # type: ignore[import-not-found]
import torchvision  # type: ignore[import-not-found]
from torch.fx.experimental.optimization import fuse  # type: ignore[import-not-found]

TOLERANCE, TAIL = 1e-4, 1.1


class Result(NamedTuple):
    median_s: float
    p999_s: float
    output: Any


def seeded_resnet() -> Any:
    """Its batch norms have the statistics of noise, so that values keep their size."""
    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.weight.uniform_(0.8, 1.2)
            module.bias.normal_(0, 0.1)
    model(torch.randn(4, 3, 224, 224))
    return model.eval()


def run_fused(model: Any, x: Any) -> Any:
    """A folded ResNet, with each bias, addition and ReLU inside cuDNN's convolution."""

    def rest(conv: Any) -> tuple[Any, ...]:
        return conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups

    x = model.maxpool(torch.cudnn_convolution_relu(x, model.conv1.weight, *rest(model.conv1)))
    for layer in model.layer1, model.layer2, model.layer3, model.layer4:
        for block in layer.children():
            y = torch.cudnn_convolution_relu(x, block.conv1.weight, *rest(block.conv1))
            if hasattr(block, "downsample"):
                x = block.get_submodule("downsample.0")(x)
            x = torch.cudnn_convolution_add_relu(y, block.conv2.weight, x, 1, *rest(block.conv2))
    return model.fc(model.avgpool(x).flatten(1))


def forms(model: Any, x: Any) -> Iterator[tuple[str, Any, Any]]:
    yield "as written", copy.deepcopy(model).cuda(), x.cuda()
    for name, layout in ("", torch.contiguous_format), (", channels last", torch.channels_last):
        folded = fuse(model).to("cuda", memory_format=layout)
        on_gpu = x.to("cuda", memory_format=layout)
        yield "folded" + name, folded, on_gpu
        yield "fused" + name, functools.partial(run_fused, folded), on_gpu


def run_pytorch(model: Any, x: Any, runs: int) -> Result:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    times = []
    with torch.cuda.stream(stream):
        for _ in range(4):
            model(x)
        with torch.cuda.graph(graph, stream=stream):
            output = model(x)
        for _ in range(runs + runs // 10):
            start = time.perf_counter()
            graph.replay()
            stream.synchronize()
            times.append(time.perf_counter() - start)
    median, p999 = np.quantile(times[-runs:], [0.5, 0.999])
    return Result(median, p999, output.cpu().numpy())


def run_chirpline(command: str, folder: Path, precision: str, runs: int) -> Result:
    words = [command, "infer", str(folder / "model.onnx"), str(folder / "x.npy")]
    words += ["--device", "cuda", "--precision", precision, "--json"]
    subprocess.check_output([*words, "-o", str(folder / f"{precision}.npy")])
    profile = json.loads(subprocess.check_output([*words, "--profile", "--runs", str(runs)]))
    latency = profile["latency_s"]
    return Result(latency["median"], latency["p999"], np.load(folder / f"{precision}.npy"))


def report(name: str, result: Result, expected: Any) -> float:
    """Prints a row, and returns its error."""
    error = float(np.abs(result.output - expected).max() / np.abs(expected).max())
    times = f"{1e6 * result.median_s:9.1f} {1e6 * result.p999_s:9.1f}"
    print(f"{name:36} {times} {error:9.1e}", flush=True)
    return error


def compare(arguments: argparse.Namespace, folder: Path) -> bool:
    model, x = seeded_resnet(), torch.randn(arguments.batch, 3, 224, 224)
    torch.onnx.export(model, (x,), folder / "model.onnx", input_names=["x"], dynamo=False)
    np.save(folder / "x.npy", x.numpy())
    session = onnxruntime.InferenceSession(folder / "model.onnx", None, ["CPUExecutionProvider"])
    expected = session.run(None, {"x": x.numpy()})[0]
    del session  # and its threads, which spin
    print(f"{'':36} median_us   p999_us     error")
    met = True
    torch.backends.cudnn.benchmark = True
    for precision in "fp32", "tf32":
        torch.backends.cudnn.allow_tf32 = precision == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
        own = run_chirpline(arguments.chirpline, folder, precision, arguments.runs)
        error = report(f"{precision} Chirpline", own, expected)
        met &= own.p999_s <= TAIL * own.median_s and (precision != "fp32" or error <= TOLERANCE)
        for name, form, on_gpu in forms(model, x):
            peer = run_pytorch(form, on_gpu, arguments.peer_runs)
            report(f"{precision} PyTorch, {name}", peer, expected)
            met &= own.median_s <= peer.median_s
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chirpline", help="the built command")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--runs", type=int, default=20000, help="of Chirpline")
    parser.add_argument("--peer-runs", type=int, default=2000, help="of each form in PyTorch")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        return 0 if compare(parser.parse_args(), Path(folder)) else 3


if __name__ == "__main__":
    sys.exit(main())
