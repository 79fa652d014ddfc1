#!/usr/bin/env python3
"""Scores the driving example, examples/drive/pipeline.yaml. Exits 3 if it misses a target.

seeds     Unpaced runs, each against a driver who knows the truth. None may collide, leave its lane
          or give an alarm, each must cover 80% of that driver's distance, and seed 0 must take
          under 10 s.
faults    Each sensor fault in turn. The car must come to rest in its lane, and touch nothing.
overload  Paced runs with mode switching on and off. With it on, braking must keep its deadline,
          and the car be safe. This needs two cores that nothing else is using.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "drive"
LEAST_SHARE = 0.8
LONGEST_RUN_S = 10

# For each fault, the stage that makes it, and its key for when.
FAULTS = [
    ("world", "fault_s", "interference"),
    ("world", "fault_s", "ghost"),
    ("world", "fault_s", "radar_blind"),
    ("world", "fault_s", "camera_blind"),
    ("camera", "from_s", "freeze"),
    ("camera", "from_s", "replay"),
    ("radar", "from_s", "freeze"),
    ("radar", "from_s", "replay"),
]

# What is added to each frame of the radar's chain, the network and the display, in seconds.
OVERLOADS = {"none": (0, 0, 0), "mild": (0.008, 0.04, 0.04), "severe": (0.008, 0.6, 0.6)}


def run_file(command: Path, name: str, settings: list[str], *flags: str) -> Any:
    sets = [word for setting in settings for word in ("--set", setting)]
    line = [str(command.resolve()), "run", str(EXAMPLE / name), *sets, *flags, "--json"]
    done = subprocess.run(line, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def run(args: argparse.Namespace, settings: list[str], *flags: str) -> Any:
    return run_file(args.command, "pipeline.yaml", [*args.set, *settings], *flags)


def run_autopilot(args: argparse.Namespace, seed: int) -> Any:
    """The world alone, with the same deadline, and without its outputs."""
    settings = [setting for setting in args.set if setting.startswith("world.")]
    settings += [f"world.seed={seed}", "world.sensors=false"]
    for stage in ("film", "list"):
        settings += [f"{stage}.type=discard", f"{stage}.output="]
    return run_file(args.command, "world.pipeline.yaml", settings)["results"]["world"]


def mishaps(world: Any) -> list[str]:
    return [f"{world[key]} {key}" for key in ("collisions", "lane_departures") if world[key]]


def alarms(results: Any) -> list[str]:
    keys = {"first_alarm_s", "fault_s"}
    return [f"alarm of {name}" for name, result in results.items() if keys & result.keys()]


def score_seeds(args: argparse.Namespace) -> bool:
    print("seed  distance_m  of autopilot  least_gap_m  greatest_offset_m  emergencies  time_s")
    shares, times_s, failures = [], [], 0
    for seed in args.seeds:
        start_s = time.monotonic()
        results = run(args, [f"world.seed={seed}"], "--unpaced")["results"]
        times_s.append(time.monotonic() - start_s)
        world = results["world"]
        shares.append(world["distance_m"] / run_autopilot(args, seed)["distance_m"])
        missed = mishaps(world) + alarms(results)
        missed += ["too short"] * (shares[-1] < LEAST_SHARE)
        missed += ["too slow"] * (seed == 0 and times_s[-1] >= LONGEST_RUN_S)
        failures += bool(missed)
        print(
            f"{seed:4} {world['distance_m']:11.2f} {shares[-1]:13.1%} {world['least_gap_m']:12.3f} "
            f"{world['greatest_offset_m']:18.3f} {results['control']['emergencies']:12} "
            f"{times_s[-1]:7.2f}  {', '.join(missed)}",
            flush=True,
        )
    print(
        f"{failures} of {len(shares)} seeds miss a target. Of the autopilot's distance: least "
        f"{min(shares):.1%}, mean {statistics.mean(shares):.1%}. The median run takes "
        f"{statistics.median(times_s):.2f} s."
    )
    return not failures


def score_faults(args: argparse.Namespace) -> bool:
    print("fault               seed  from_s  alarm_after_s  rest_after_s  greatest_offset_m")
    failures = 0
    for stage, when, fault in FAULTS:
        for seed in args.seeds:
            from_s = 2 + seed % 7  # so that it meets the car in many situations
            settings = [f"world.seed={seed}", f"{stage}.fault={fault}", f"{stage}.{when}={from_s}"]
            results = run(args, [*settings, f"world.duration_s={from_s + 6}"], "--unpaced")[
                "results"
            ]
            world = results["world"]
            missed = mishaps(world) + ["still moving"] * (world["final_speed_m_per_s"] > 0)
            failures += bool(missed)
            alarm_s = results["control"].get("fault_s", float("nan"))
            print(
                f"{stage + ' ' + fault:19} {seed:4} {from_s:7} {alarm_s - from_s:14.2f} "
                f"{world.get('came_to_rest_s', float('nan')) - from_s:13.2f} "
                f"{world['greatest_offset_m']:18.3f}  {', '.join(missed)}",
                flush=True,
            )
    print(f"{failures} of {len(FAULTS) * len(args.seeds)} runs do not end in a safe stop.")
    return not failures


def score_overload(args: argparse.Namespace) -> bool:
    print("overload  modes  seed  misses  p50_ms  worst_ms  network_frames  distance_m")
    failures = 0
    for name, loads_s in OVERLOADS.items():
        stages = ("radar_load", "network_load", "display_load")
        loads = [f"{stage}.seconds={load_s}" for stage, load_s in zip(stages, loads_s, strict=True)]
        for modes in ("on", "off"):
            for seed in args.seeds:
                summary = run(args, [f"world.seed={seed}", *loads], "--modes", modes)
                control, world = summary["stages"]["control"], summary["results"]["world"]
                latency_s, misses = control["end_to_end_s"], control["deadline_misses"]
                failures += modes == "on" and bool(misses or mishaps(world))
                print(
                    f"{name:9} {modes:5} {seed:5} {misses:7} {1e3 * latency_s['p50']:7.1f} "
                    f"{1e3 * latency_s['max']:9.1f} {summary['stages']['detector']['frames']:15} "
                    f"{world['distance_m']:11.2f}  {', '.join(mishaps(world))}",
                    flush=True,
                )
    print(f"{failures} runs with mode switching on miss a deadline or come to harm.")
    return not failures


def seed_range(text: str) -> range:
    first, _, last = text.partition("-")
    seeds = range(int(first), int(last or first) + 1)
    if not seeds:
        raise ValueError(text)
    return seeds


def main() -> int:
    parts = {
        "seeds": (score_seeds, "0-99"),
        "faults": (score_faults, "0-6"),
        "overload": (score_overload, "0-1"),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", type=Path, help="the chirpline program")
    parser.add_argument("part", nargs="?", choices=parts, help="by default all of them")
    parser.add_argument("--seeds", type=seed_range, metavar="FIRST-LAST")
    parser.add_argument("--set", action="append", default=[], metavar="STAGE.KEY=VALUE")
    args = parser.parse_args()
    given, met = args.seeds, True
    for part in [args.part] if args.part else parts:
        score, usual = parts[part]
        args.seeds = given or seed_range(usual)
        met &= score(args)
    return 0 if met else 3


if __name__ == "__main__":
    sys.exit(main())
