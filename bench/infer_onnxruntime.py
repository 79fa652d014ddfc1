"""Networks on the CPU, in Chirpline and in ONNX Runtime, on one thread and on all.

    python3 bench/infer_onnxruntime.py build/chirpline [MODEL.onnx...]

Without files it takes the MNIST model of $CHIRPLINE_DATA, and the seeded ResNet-18 and MobileNet of
the tests. A size that a model leaves open is 1. The two take turns, so that they meet the same
load, and each time is the least of the turns' medians. ONNX Runtime has all its optimisations, and
its arrays are bound beforehand. A ratio above 1 means that Chirpline takes longer. The error is the
largest difference between the outputs, over the largest output.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np  # type: ignore[import-not-found, unused-ignore]

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "cli"))
networks = importlib.import_module("networks")  # which also finds the tests' ONNX Runtime
onnxruntime = importlib.import_module("onnxruntime")


def usual_models(folder: Path) -> list[Path]:
    mnist = Path(os.environ.get("CHIRPLINE_DATA", "../shared/data"), "networks", "mnist-cnn.onnx")
    if not mnist.exists():
        print(f"There is no {mnist}: set CHIRPLINE_DATA to time it too", file=sys.stderr)
    return [
        *([mnist] if mnist.exists() else []),
        networks.save(networks.resnet18(batch=1), folder / "resnet18.onnx"),
        networks.save(networks.mobilenet(batch=1), folder / "mobilenet.onnx"),
    ]


def run_peer(model: Path, threads: int, seconds: float) -> tuple[list[float], Any, Any]:
    """Its times, input and output. The session ends here, since its idle threads spin."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
    source, result = session.get_inputs()[0], session.get_outputs()[0]
    x = networks.noise([size if isinstance(size, int) else 1 for size in source.shape])
    y = session.run([result.name], {source.name: x})[0]
    binding = session.io_binding()
    binding.bind_cpu_input(source.name, x)
    binding.bind_output(result.name, "cpu", 0, y.dtype, y.shape, y.ctypes.data)
    times_s: list[float] = []
    until = time.perf_counter() + seconds
    while len(times_s) < 10 or time.perf_counter() < until:
        start = time.perf_counter()
        session.run_with_iobinding(binding)
        times_s.append(time.perf_counter() - start)
    return times_s, x, y


def compare(model: Path, threads: int, options: argparse.Namespace, folder: Path) -> None:
    own_s, peer_s = [], []
    words = [options.chirpline, "infer", model, folder / "x.npy", "-o", folder / "y.npy"]
    words += ["--device", "cpu", "--threads", str(threads), "--profile", "--json"]
    for _ in range(options.turns):
        times_s, x, y = run_peer(model, threads, options.seconds)
        np.save(folder / "x.npy", x)
        result = json.loads(subprocess.check_output([*words, "--runs", str(len(times_s))]))
        own_s.append(result["latency_s"]["median"])
        peer_s.append(statistics.median(times_s))
    error = np.abs(np.load(folder / "y.npy") - y).max() / np.abs(y).max()
    print(
        f"{model.stem:<20}{threads:8}{1e3 * min(own_s):11.4f} ms{1e3 * min(peer_s):11.4f} ms"
        f"{min(own_s) / min(peer_s):8.2f}{error:10.1e}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("chirpline", help="the built command")
    parser.add_argument("models", nargs="*", type=Path, help="ONNX files")
    parser.add_argument("--threads", type=int, nargs="+", help="the counts to try")
    parser.add_argument("--turns", type=int, default=3, help="how many each has")
    parser.add_argument("--seconds", type=float, default=0.5, help="of runs in each turn")
    options = parser.parse_args()
    print(f"{'':<20}{'threads':>8}{'Chirpline':>14}{'ONNX Runtime':>14}{'ratio':>8}{'error':>10}")
    with tempfile.TemporaryDirectory() as name:
        for model in options.models or usual_models(Path(name)):
            for threads in options.threads or sorted({1, len(os.sched_getaffinity(0))}):
                compare(model, threads, options, Path(name))


if __name__ == "__main__":
    main()
