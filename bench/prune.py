#!/usr/bin/env python3
"""Checks `chirpline prune` on ResNet-18 and a MobileNet-style network, with random weights.

Each is pruned to a share of its 99.9% latency. The result is then measured anew by `infer
--profile`, in other processes and in turn with the model that is pruned uniformly to as many
operations. Its median and 99.9% latency must be within 5% of the prediction, and its median below
the uniform one's. Exits 3 if not.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests" / "cli"))

import networks  # type: ignore[import-not-found]  # noqa: E402

TOLERANCE = 0.05
LONGEST_TAIL = 1.25
NETWORKS = {
    "resnet18": networks.resnet18,
    "mobilenet": lambda: networks.mobilenet(224, (32, 48, 80, 160), 1000),
}


def chirpline(args: argparse.Namespace, *words: Any) -> Any:
    shared = ["--device", args.device, "--threads", args.threads, "--precision", args.precision]
    line = [args.command, *words, *shared, "--batch", args.batch, "--json"]
    done = subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        sys.exit(done.stderr)
    print(done.stderr if words[0] == "prune" else "", end="", file=sys.stderr)
    return json.loads(done.stdout)


def profile(args: argparse.Namespace, model: Path, *words: Any) -> Any:
    return chirpline(args, "infer", model, "--profile", *words)["latency_s"]


def measure(args: argparse.Namespace, runs: int, *models: Path) -> list[dict[str, float]]:
    """The middle one of each model's rounds."""
    rounds = [
        [profile(args, model, "--runs", runs) for model in models] for _ in range(args.rounds)
    ]
    return [
        {key: statistics.median(each[key] for each in own) for key in ("median", "p999")}
        for own in zip(*rounds, strict=True)
    ]


def print_row(name: str, latency: dict[str, float], model: Any = None) -> None:
    work = f" {model['operations']:11.4g} {model['importance_kept']:6.1%}" if model else ""
    print(f"  {name:20} {1e3 * latency['median']:9.4f} {1e3 * latency['p999']:9.4f}{work}")


def check(args: argparse.Namespace, name: str, folder: Path) -> bool:
    begun = time.monotonic()
    model = networks.save(NETWORKS[name](), folder / f"{name}.onnx")
    small, even = folder / f"{name}-pruned.onnx", folder / f"{name}-uniform.onnx"
    chirpline(args, "prune", model, "--keep", 1 / 8, "-o", small)
    original, thin = profile(args, model), profile(args, small, "--runs", 200)
    # On a GPU, starting its kernels may be most of a small network's time.
    share = max(args.share, (1 + thin["median"] / original["median"]) / 2)
    # One round's 99.9% latency may be a stall, which would leave nothing to prune.
    deadline_s = share * min(original["p999"], LONGEST_TAIL * original["median"])
    start = time.monotonic()
    goal = "--deadline-s", deadline_s, "--limit-s", args.limit_s
    result = chirpline(args, "prune", model, *goal, "-o", small, "--uniform-output", even)
    print(
        f"{name} on {result['device_description']}: {1e3 * deadline_s:.4f} ms ({share:.0%}) is "
        f"{result['verdict']}, after {result['probes']} probes and {result['attempts']} "
        f"measurements in {time.monotonic() - start:.0f} s"
    )
    if not result["output"] or result["unchanged"]:
        print("  nothing was pruned:", result["original"], result["pruned"])
        return False
    for key in ("before", "after", "uniform"):
        print(f"  {key:8}", *(f"{g[key]:4}" for g in result["groups"] if not g["frozen"]))
    own = result["pruned"]["latency_s"]
    runs = max(10, round(args.measure_s / args.rounds / own["median"]))
    pruned, uniform = measure(args, runs, small, even)
    print(f"  prune measured {own['runs']} runs; anew, {args.rounds} rounds of {runs}")
    print(f"  {'':20} {'median ms':>9} {'99.9% ms':>9} {'operations':>11} {'kept':>6}")
    print_row("original", original, result["original"])
    print_row("predicted", result["predicted_s"])
    print_row("as prune measured", own)
    print_row("pruned", pruned, result["pruned"])
    print_row("uniform", uniform, result["uniform"])
    miss = {key: pruned[key] / result["predicted_s"][key] - 1 for key in pruned}
    ratio = pruned["median"] / uniform["median"]
    print(f"  against the prediction: median {miss['median']:+.1%}, 99.9% {miss['p999']:+.1%}")
    print(f"  against uniform pruning: {ratio:.3f} of its median")
    print(f"  against the deadline: {pruned['p999'] / deadline_s:.3f} of it")
    print(f"  {time.monotonic() - begun:.0f} s in all", flush=True)
    return max(map(abs, miss.values())) <= TOLERANCE and ratio < 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=ROOT / "build" / "chirpline")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", default="0")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--batch", default="1")
    parser.add_argument("--network", choices=NETWORKS, action="append")
    parser.add_argument("--share", type=float, default=0.7)
    parser.add_argument("--limit-s", type=float, default=30)
    parser.add_argument("--measure-s", type=float, default=4, help="of each model, in all rounds")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        passed = [check(args, name, Path(folder)) for name in args.network or NETWORKS]
    print("both targets are met" if all(passed) else "a target is missed")
    return 0 if all(passed) else 3


if __name__ == "__main__":
    sys.exit(main())
