"""Clips of simulated people, labelled with what the simulator was told, and their spectrograms."""

import json
import math
import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CHIRPLINE = os.environ.get("CHIRPLINE", str(HERE.parents[1] / "build/chirpline"))
LABELS = "still", "walk", "run", "sit", "fall", "wave"
CLIP_S = 3.0
WINDOW_S = 2.0
GLIMPSE_S = 0.25

# Each quantity's axis is cut into bands, which are dealt to the sets in this order. "beyond" has
# the test's aspects and speeds, with people shorter and further away than any in the other sets.
DEALT = "train", "validation", "train", "test"
SETS = "train", "validation", "test", "beyond"
STYLES = 10**6  # for each set


@dataclass(frozen=True)
class Clip:
    label: str
    aspect_deg: float  # at the clip's middle: 0 faces the radar, and 90 is tangential
    scene: dict[str, Any]


def in_band(rng: random.Random, part: str, low: float, high: float, width: float) -> float:
    """A number from one of the set's own bands. Those of the test are centred on low + 2 * width,
    and on every fourth band from there."""
    while True:
        value = rng.uniform(low, high)
        if DEALT[(round((value - low) / width) + 1) % 4] == part.replace("beyond", "test"):
            return value


def timing(rng: random.Random, label: str, height_m: float) -> dict[str, float]:
    """When the activity happens: at any offset at which each window of the clip holds GLIMPSE_S of
    its motion. Without the glimpses, a network takes any brief motion for a fall."""
    latest_begin_s, earliest_end_s = WINDOW_S - GLIMPSE_S, CLIP_S - WINDOW_S + GLIMPSE_S
    if label in ("sit", "fall"):
        usual_s = 1.7 if label == "sit" else 0.9 * math.sqrt(height_m)
        begin, end = (0.15, 0.8) if label == "sit" else (0.4, 1)  # the part that is plain to see
        duration_s = usual_s * rng.uniform(0.75, 1.25)
        start_s = rng.uniform(
            earliest_end_s - end * duration_s, latest_begin_s - begin * duration_s
        )
        return {"start_s": start_s, "duration_s": duration_s}
    kind = rng.random()
    if label == "still" or kind < 0.5:
        return {}
    inward_s = rng.triangular(0, 1.5, 0)
    if kind < 0.75:
        return {"start_s": latest_begin_s - inward_s - 0.1}  # motion is plain to see 0.1 s later,
    return {"duration_s": earliest_end_s + inward_s - 0.5}  # and for 0.5 s after the end


def draw_clip(rng: random.Random, part: str, label: str) -> Clip:
    if part == "beyond":
        height_m, range_m = rng.uniform(1.2, 1.5), rng.uniform(10, 12)
    else:
        height_m, range_m = in_band(rng, part, 1.5, 2, 0.025), in_band(rng, part, 3, 10, 0.5)
    aspect_deg = in_band(rng, part, 0, 180, 5)
    heading_deg = 180 + rng.choice((-1, 1)) * aspect_deg
    person: dict[str, Any] = {
        "activity": "stand" if label == "still" else label,
        "height_m": height_m,
        "heading_deg": heading_deg,
        "style": SETS.index(part) * STYLES + rng.randrange(1, STYLES),
        **timing(rng, label, height_m),
    }
    back_m = 0.0
    if label in ("walk", "run"):
        low, high = (0.6, 1.9) if label == "walk" else (2.2, 4.0)
        person["speed_m_per_s"] = in_band(rng, part, low, high, 0.05)
        # Starting and stopping each lag by about 0.45 s.
        until_s = min(CLIP_S / 2, person.get("duration_s", math.inf) + 0.45)
        back_m = person["speed_m_per_s"] * max(until_s - person.get("start_s", -0.45) - 0.45, 0)
    if label == "fall":
        person["topple_deg"] = rng.choice((0, 180))  # so that the aspect is the fall's too
    if label == "still" and rng.random() < 0.2:
        person["rcs_m2"] = 0  # an empty room
    heading = math.radians(heading_deg)
    person["position_m"] = [range_m - back_m * math.cos(heading), -back_m * math.sin(heading)]
    scene = {
        "radar": str(HERE / "radar.yaml"),
        "duration_s": CLIP_S,
        "seed": person["style"],
        "power_w": 0.01,
        "noise_figure_db": rng.uniform(10, 18),
        "platform": {"position_m": [0, 0, rng.uniform(2.2, 2.8)]},
        "people": [person],
    }
    return Clip(label, aspect_deg, scene)


def draw_clips(part: str, each: int, seed: int) -> list[Clip]:
    """`each` clips of every label, each with a person of its own."""
    rng = random.Random(f"{part} {seed}")
    return [draw_clip(rng, part, label) for _ in range(each) for label in LABELS]


def run(pipeline: Path, *settings: str) -> None:
    words = [CHIRPLINE, "run", str(pipeline), "--unpaced", "--device", "cpu"]
    words += [f"--set={setting}" for setting in settings]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr.strip())


def save_scene(clip: Clip, folder: Path) -> Path:
    path = folder / "scene.yaml"
    path.write_text(json.dumps(clip.scene))
    return path


def make_spectrogram(source: dict[str, str], folder: Path) -> Path:
    """Runs the first stages of pipeline.yaml on a source stage, and returns the .npy file."""
    stages = {
        "radar": source,
        "compress": {"window": "hann"},
        "spectrogram": {
            "spectrogram_segment": 128,
            "spectrogram_overlap": 0,
            "spectrogram_canceller": "mean",
        },
        "write": {"output": "spectrogram.npy"},
    }
    pipeline = folder / "pipeline.yaml"
    pipeline.write_text(json.dumps({"stages": stages, "links": [" -> ".join(stages)]}))
    run(pipeline)
    return folder / "spectrogram.npy"
