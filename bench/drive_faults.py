#!/usr/bin/env python3
"""Holds the driving example's monitors to their reported times to detection. Exits 3 if one misses.

faults  Each fault, on each seed and at a time that varies with it, must be found by its monitor
        within the time that `timing check` gives, and by no monitor before it starts. The runs are
        unpaced, so the monitor's own response is left out of both.
clean   Runs without a fault must give no alarm. It prints how near each monitor came.
"""

import argparse
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import Any

from drive import EXAMPLE, FAULTS, run, seed_range

PIPELINE = EXAMPLE / "pipeline.yaml"
MONITOR_OF = {
    ("world", "interference"): "jamming",
    ("world", "ghost"): "physics",
    ("world", "radar_blind"): "agreement",
    ("world", "camera_blind"): "contrast",
    ("camera", "freeze"): "camera_repeats",
    ("camera", "replay"): "camera_repeats",
    ("radar", "freeze"): "radar_repeats",
    ("radar", "replay"): "radar_repeats",
}
MONITORS = list(dict.fromkeys(MONITOR_OF.values()))
BRIEFLY = "--profile-frames=4", "--profile-rounds=1", "--profile-s=0.01", "--observe-s=0.01"
WAIT_FOR_WITNESS_S = 4  # a blind radar shows only once the camera sees something near


def thinned(every: int, fault: str = "") -> list[str]:
    """`repeats` cannot be thinned and still find a replay, so for that it keeps its full rate."""
    if every == 1:
        return []
    settings = [f"{name}.every={every}" for name in MONITORS if not name.endswith("repeats")]
    if fault == "freeze":
        for name in "camera_repeats", "radar_repeats":
            settings += [f"{name}.every={every}", f"{name}.history=1"]
    return settings


def reported(args: argparse.Namespace, settings: list[str]) -> dict[str, Any]:
    sets = [word for setting in [*args.set, *settings] for word in ("--set", setting)]
    line = [str(args.command), "timing", "check", str(PIPELINE), *sets, *BRIEFLY, "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):  # a busy machine may miss the deadline
        sys.exit(done.stderr)
    return {monitor["stage"]: monitor for monitor in json.loads(done.stdout)["monitors"]}


def time_fault(
    args: argparse.Namespace, fault: tuple[str, str, str], seed: int, bound_s: float
) -> float:
    """Infinite if it is missed or anticipated, and NaN if there was never anything to notice."""
    stage, when, kind = fault
    from_s = round(args.from_s + seed * 0.6180339887 % 1 * args.spread_s, 4)  # in any phase
    duration_s = from_s + bound_s + 0.2 + WAIT_FOR_WITNESS_S * (kind == "radar_blind")
    settings = [f"world.seed={seed}", f"world.duration_s={duration_s}", *thinned(args.every, kind)]
    settings += [f"{stage}.fault={kind}", f"{stage}.{when}={from_s}"]
    results = run(args, settings, "--unpaced")["results"]
    if any(results[name].get("first_alarm_s", math.inf) < from_s for name in MONITORS):
        return math.inf
    if kind == "radar_blind":
        from_s = results["world"].get("fault_visible_s", math.inf)
        if from_s + bound_s > duration_s:
            return math.nan
    return float(results[MONITOR_OF[stage, kind]].get("first_alarm_s", math.inf) - from_s)


def score_faults(args: argparse.Namespace) -> bool:
    print("fault               monitor         every  runs  slowest_s  bound_s  missed seeds")
    checked: dict[str, Any] = {}
    met = True
    for stage, when, kind in FAULTS:
        if args.fault and kind not in args.fault:
            continue
        settings = thinned(args.every, kind)
        if str(settings) not in checked:
            checked[str(settings)] = reported(args, settings)
        monitor = checked[str(settings)][MONITOR_OF[stage, kind]]
        bound_s = sum(monitor["parts_s"][part] for part in ("lag", "phase", "checks"))
        taken_s = {s: time_fault(args, (stage, when, kind), s, bound_s) for s in args.seeds}
        counted_s = [each_s for each_s in taken_s.values() if not math.isnan(each_s)]
        missed = [seed for seed, each_s in taken_s.items() if each_s > bound_s]
        met &= bool(counted_s) and not missed
        print(
            f"{stage + ' ' + kind:19} {monitor['stage']:15} {monitor['every']:5} "
            f"{len(counted_s):5} {max(counted_s, default=math.nan):10.3f} {bound_s:8.3f}  "
            + " ".join(map(str, missed)),
            flush=True,
        )
    return met


def score_clean(args: argparse.Namespace) -> bool:
    runs = {
        seed: run(args, [f"world.seed={seed}", *thinned(args.every)], "--unpaced")["results"]
        for seed in args.seeds
    }
    print("monitor         checks  worst measure  highest count  on seed  seeds with an alarm")
    met = True
    for name in MONITORS:
        found = {seed: results[name] for seed, results in runs.items()}
        count, _, nearest = max((f["highest_count"], f["measure"], s) for s, f in found.items())
        false = [seed for seed in found if found[seed]["alarms"]]
        met &= not false
        print(
            f"{name:15} {sum(f['checks'] for f in found.values()):6} "
            f"{max(f['measure'] for f in found.values()):14.3f} {count:14} {nearest:8}  "
            + " ".join(map(str, false))
        )
    return met


def main() -> int:
    parts = {"faults": score_faults, "clean": score_clean}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", type=Path, help="the chirpline program")
    parser.add_argument("part", nargs="?", choices=parts, help="by default both")
    parser.add_argument("--seeds", type=seed_range, default="0-9", metavar="FIRST-LAST")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="thins the monitors")
    parser.add_argument("--fault", action="append", choices={kind for _, kind in MONITOR_OF})
    parser.add_argument("--from-s", type=float, default=1, help="the earliest that a fault starts")
    parser.add_argument("--spread-s", type=float, default=6, help="and how much later it may")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.KEY=VALUE")
    args = parser.parse_args()
    scores = [score(args) for name, score in parts.items() if args.part in (None, name)]
    return 0 if all(scores) else 3


if __name__ == "__main__":
    sys.exit(main())
