"""How much faster binary layers run packed than as floats, thresholds included.

python3 bench/infer_binary.py --threads 1
python3 bench/infer_binary.py --device cuda
"""

import argparse
import importlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests" / "cli"))
networks = importlib.import_module("networks")

CONVOLUTIONS = (64, 56), (128, 28), (256, 14), (512, 7)  # channels and pixels, as in ResNet-18
DENSE = 512, 1024, 2048


def sign(net: Any, x: str) -> str:
    return str(net.node("BipolarQuant", x, 1.0, domain=networks.QONNX))


def layer(net: Any, x: str, op: str, *shape: int, **attributes: Any) -> str:
    """With batch norm and a sign."""
    y = net.node(op, x, sign(net, net.weights(*shape)), **attributes)
    net.channels[y] = shape[0]
    return sign(net, net.batch_norm(y))


def convolutions() -> Any:
    """The layers to time have names with a space. Those between them change the shape."""
    net = networks.Builder([1, CONVOLUTIONS[0][0], CONVOLUTIONS[0][1], CONVOLUTIONS[0][1]])
    x = sign(net, net.input)
    for width, size in CONVOLUTIONS:
        name = f"3x3, {width} channels, {size} x {size}"
        x = layer(net, x, "Conv", width, width, 3, 3, pads=[1] * 4, name=name)
        x = layer(net, x, "Conv", 2 * width, width, 1, 1, strides=[2, 2])
    return net.model(x)


def dense(batch: int) -> Any:
    net = networks.Builder([batch, DENSE[0]])
    x = sign(net, net.input)
    for width, after in zip(DENSE, [*DENSE[1:], 10], strict=True):
        name = f"dense, {width} x {width}, batch {batch}"
        x = layer(net, x, "Gemm", width, width, transB=1, name=name)
        x = layer(net, x, "Gemm", after, width, transB=1)
    return net.model(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chirpline", nargs="?", default=ROOT / "build/chirpline")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", default="0", help="0 is one for each core")
    parser.add_argument("--runs", default="50")
    options = parser.parse_args()

    def profile(model: Path, *more: str) -> Any:
        words = [options.chirpline, "infer", model, "--profile", "--json", *more]
        words += ["--device", options.device, "--threads", options.threads, "--runs", options.runs]
        done = subprocess.run(words, stdout=subprocess.PIPE, check=True)
        return {entry["name"]: entry for entry in json.loads(done.stdout)["layers"]}

    print(f"{'layer':32}{'floats, us':>12}{'bits, us':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for model in convolutions(), dense(1), dense(64):
            path = networks.save(model, Path(folder) / "model.onnx")
            floats, bits = profile(path, "--no-pack"), profile(path)
            for name in (name for name in floats if " " in name):
                if not bits[name]["label"].startswith("Binary"):
                    sys.exit(f"{name} was not packed")
                slow, fast = (each[name]["time_s"]["median"] * 1e6 for each in (floats, bits))
                print(f"{name:32}{slow:12.1f}{fast:12.1f}{slow / fast:8.1f}", flush=True)


if __name__ == "__main__":
    main()
