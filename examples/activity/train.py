"""Trains the activity classifier on simulated people, or on recordings, and saves it as ONNX."""

# mypy: disable-error-code="import-not-found"
import argparse
import hashlib
import json
import random
import tempfile
from pathlib import Path
from typing import NamedTuple

import clips
import numpy as np
import onnx
import torch
from network import BINS, ROWS, Network, to_onnx
from torch import Tensor

BATCH = 32
VALIDATION_SHARE = 0.2
RECORDINGS = ".sigmf-meta", ".npy", ".bin", ".mat", ".pcap", ".pcapng"


class Example(NamedTuple):
    power: Tensor  # [time][velocity], at least a window long
    label: int


def simulate(part: str, each: int, seed: int, cache: Path) -> list[Example]:
    """Spectrograms are kept in `cache`, under a name that depends on the scenes and scripts."""
    drawn = clips.draw_clips(part, each, seed)
    recipe = json.dumps([clip.scene for clip in drawn])
    recipe += "".join((clips.HERE / name).read_text() for name in ("radar.yaml", "clips.py"))
    path = cache / f"{part}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}.npy"
    if not path.exists():
        print(f"simulating {len(drawn)} clips for the {part} set", flush=True)
        powers = []
        for clip in drawn:
            source = {"type": "simulate", "scene": str(clips.save_scene(clip, cache))}
            powers.append(np.load(clips.make_spectrogram(source, cache)))
        np.save(cache / "partial.npy", np.stack(powers))
        (cache / "partial.npy").replace(path)
    return [
        Example(torch.from_numpy(power), clips.LABELS.index(clip.label))
        for power, clip in zip(np.load(path), drawn, strict=True)
    ]


def read_recording(path: Path, radar: Path | None, scratch: Path) -> Tensor:
    source = {"type": "read", "input": str(path.resolve())}
    if radar:
        source["radar"] = str(radar.resolve())
    power = np.load(clips.make_spectrogram(source, scratch))
    if power.shape[0] < ROWS or power.shape[1:] != (BINS,):
        raise SystemExit(f"{path}: expected {ROWS} or more rows of {BINS}, found {power.shape}")
    return torch.from_numpy(power)


def read_recordings(
    folder: Path, radar: Path | None, seed: int, scratch: Path
) -> tuple[list[str], list[Example], list[Example]]:
    """The labels, and the training and validation sets, which share no recording."""
    labels = sorted(path.name for path in folder.glob("[!.]*") if path.is_dir())
    if len(labels) < 2 or any("," in label for label in labels):
        raise SystemExit(f"{folder}: expected two or more folders without commas, found {labels}")
    training: list[Example] = []
    validation: list[Example] = []
    for index, label in enumerate(labels):
        paths = sorted(p for p in (folder / label).glob("[!.]*") if p.suffix.lower() in RECORDINGS)
        if len(paths) < 2:
            kinds = ", ".join(RECORDINGS)
            raise SystemExit(
                f"{folder / label}: expected two or more of {kinds}, found {len(paths)}"
            )
        random.Random(seed).shuffle(paths)
        examples = [Example(read_recording(path, radar, scratch), index) for path in paths]
        held = max(1, round(VALIDATION_SHARE * len(paths)))
        validation += examples[:held]
        training += examples[held:]
    return labels, training, validation


def random_window(power: Tensor, rng: random.Random) -> Tensor:
    """Any window, since a stream's fall anywhere. Half are mirrored about zero velocity, which is
    nearly the same person turned round."""
    first = rng.randrange(len(power) - ROWS + 1)
    window = power[None, first : first + ROWS]
    return window.flip(2).roll(1, 2) if rng.random() < 0.5 else window


@torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
def accuracy(network: Network, examples: list[Example]) -> float:
    network.eval()
    right = [
        network(power.unfold(0, ROWS, ROWS // 4).transpose(1, 2)[:, None]).argmax(1) == label
        for power, label in examples
    ]
    return float(torch.cat(right).float().mean())


def train(network: Network, examples: list[Example], steps: int, seed: int) -> None:
    """Every label is drawn as often, however many examples it has."""
    rng = random.Random(seed)
    labels = sorted({example.label for example in examples})
    groups = [[example for example in examples if example.label == label] for label in labels]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, steps, pct_start=0.15)
    network.train()
    for _ in range(steps):
        batch = [rng.choice(rng.choice(groups)) for _ in range(BATCH)]
        scores = network(torch.stack([random_window(example.power, rng) for example in batch]))
        wanted = torch.tensor([example.label for example in batch])
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(scores, wanted, label_smoothing=0.05).backward()
        optimiser.step()
        schedule.step()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help="the ONNX file to write")
    add("--binary", action="store_true", help="train the binary form")
    add("--steps", type=int, default=2000, help=f"of {BATCH} windows each (%(default)s)")
    add("--seed", type=int, default=0, help="of the people, the weights and the batches")
    add("--clips", type=int, default=300, help="to simulate for each label (%(default)s)")
    add("--cache", type=Path, help="a folder that keeps simulated spectrograms for the next run")
    add("--recordings", type=Path, help="train on these instead: a folder of files for each label")
    add("--radar", type=Path, help="the radar file, for recordings that do not carry one")
    arguments = parser.parse_args()
    if arguments.steps < 20 or arguments.clips < 5:
        parser.error("expected at least 20 steps and 5 clips")
    if not arguments.output.parent.is_dir():
        parser.error(f"{arguments.output.parent} is not a folder")
    return arguments


def main() -> None:
    asked = parse_arguments()
    torch.set_num_threads(1)  # so that a seed gives the same weights on any number of cores
    torch.manual_seed(asked.seed)
    with tempfile.TemporaryDirectory() as scratch:
        if asked.recordings:
            origin = "Trained on recordings."
            labels, training, validation = read_recordings(
                asked.recordings, asked.radar, asked.seed, Path(scratch)
            )
        else:
            origin, labels = "Trained on simulated echoes only.", list(clips.LABELS)
            cache = (asked.cache or Path(scratch)).resolve()
            cache.mkdir(parents=True, exist_ok=True)
            training = simulate("train", asked.clips, asked.seed, cache)
            validation = simulate("validation", asked.clips // 5, asked.seed, cache)
    network = Network(len(labels), asked.binary)
    train(network, training, asked.steps, asked.seed)
    print(f"validation: {accuracy(network, validation):.1%} of windows are right")
    onnx.save(to_onnx(network, labels, origin), asked.output)


if __name__ == "__main__":
    main()
