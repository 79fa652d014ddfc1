"""Scores a detector on simulated pictures, by range. It needs only Python."""

import argparse
import csv
import json
import math
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CHIRPLINE = os.environ.get("CHIRPLINE", str(HERE.parents[1] / "build/chirpline"))
LIBRARY = HERE.parents[1] / "build/examples/drive.so"
KINDS = "car", "obstacle", "walker"
BANDS_M = 1.0, 2.0, 3.0, 4.0, math.inf  # where each ends
IN_VIEW = 0.8  # the share of an object that must show for it to count towards the recall

Sighting = dict[str, float]


def run_samples(
    folder: Path, library: Path, seed: int, count: int, stages: dict[str, Any]
) -> list[list[Sighting]]:
    """Feeds pictures through the stages in a row, and returns what truly is in each."""
    pipeline = {
        "libraries": [str(library.resolve())],
        "stages": {
            "samples": {"type": "world_samples", "seed": seed, "count": count},
            "truth": {"type": "table", "output": "truth.csv"},
            "discard": {},
            **stages,
        },
        "links": [
            " -> ".join(["samples", *stages]),
            "samples.sightings -> truth",
            "samples.lane -> discard",
        ],
    }
    (folder / "samples.yaml").write_text(json.dumps(pipeline))
    if not Path(CHIRPLINE).is_file():
        raise SystemExit(f"{CHIRPLINE} is missing: build it, or set CHIRPLINE to its path")
    command = [CHIRPLINE, "run", str(folder / "samples.yaml"), "--unpaced", "--device", "cpu"]
    if code := subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        raise SystemExit(code)
    return read_sightings(folder / "truth.csv", count)


def read_sightings(path: Path, count: int) -> list[list[Sighting]]:
    frames: list[list[Sighting]] = [[] for _ in range(count)]
    with path.open() as table:
        for row in csv.DictReader(table):
            frames[int(row["frame"])].append({key: float(row[key]) for key in row})
    return frames


def miss_m(seen: Sighting, true: Sighting) -> float:
    return math.hypot(seen["x_m"] - true["x_m"], seen["y_m"] - true["y_m"])


def is_same(seen: Sighting, true: Sighting) -> bool:
    """Their boxes touch, and the place is right to a quarter of the range and 0.1 m."""
    across = seen["left"] < true["right"] and true["left"] < seen["right"]
    down = seen["top"] < true["bottom"] and true["top"] < seen["bottom"]
    return across and down and miss_m(seen, true) < 0.1 + true["x_m"] / 4


@dataclass
class Band:
    objects: list[int] = field(default_factory=lambda: [0] * len(KINDS))
    found: list[int] = field(default_factory=lambda: [0] * len(KINDS))
    false: int = 0  # sightings of nothing, or in the wrong place
    misses_m: list[float] = field(default_factory=list)
    covered: int = 0  # misses within twice the stated error
    right_kind: int = 0


def score(sightings: list[list[Sighting]], truths: list[list[Sighting]]) -> list[Band]:
    bands = [Band() for _ in BANDS_M]

    def band_of(sighting: Sighting) -> Band:
        return bands[sum(sighting["x_m"] >= end_m for end_m in BANDS_M)]

    for listed, truth in zip(sightings, truths, strict=True):
        found = set()
        for seen in listed:
            same = [(miss_m(seen, it), i) for i, it in enumerate(truth) if is_same(seen, it)]
            band = band_of(seen)
            if not same:
                band.false += 1
                continue
            error_m, index = min(same)
            found.add(index)
            band.misses_m.append(error_m)
            band.covered += error_m < 2 * seen["position_error_m"]
            band.right_kind += seen["kind"] == truth[index]["kind"]
        for index, true in enumerate(truth):
            if true["confidence"] >= IN_VIEW:
                band_of(true).objects[int(true["kind"])] += 1
                band_of(true).found[int(true["kind"])] += index in found
    return bands


def measure(model: Path, library: Path, seed: int, count: int, folder: Path) -> list[Band]:
    stages = {
        "infer": {"model": str(model.resolve())},
        "sightings": {},
        "table": {"output": "seen.csv"},
    }
    truths = run_samples(folder, library, seed, count, stages)
    return score(read_sightings(folder / "seen.csv", count), truths)


def print_table(bands: list[Band]) -> None:
    print(*(f"{name:>10}" for name in ("up to", *KINDS, "false", "kind", "rms miss", "in 2 sd")))
    for end_m, band in zip(BANDS_M, bands, strict=True):
        right = max(len(band.misses_m), 1)
        cells = [f"{end_m:g} m"]
        cells += [f"{a / max(b, 1):.1%}" for a, b in zip(band.found, band.objects, strict=True)]
        cells += [f"{band.false}/{band.false + len(band.misses_m)}"]
        cells += [f"{band.right_kind / right:.1%}"]
        cells += [f"{math.hypot(*band.misses_m) / math.sqrt(right):.3f} m"]
        print(*(f"{cell:>10}" for cell in (*cells, f"{band.covered / right:.1%}")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, nargs="?", default=HERE / "sightings.onnx", help="an ONNX file")
    add("--pictures", type=int, default=5000, help="to simulate (%(default)s)")
    add("--seed", type=int, default=0, help="training uses those from 1000 up (%(default)s)")
    add("--library", type=Path, default=LIBRARY, help="the example's stages")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(measure(asked.model, asked.library, asked.seed, asked.pictures, Path(scratch)))


if __name__ == "__main__":
    main()
