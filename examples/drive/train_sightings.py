"""Trains the camera's detector on simulated pictures, and saves it as ONNX."""

# mypy: disable-error-code="import-not-found, import-untyped"
import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor
from train_network import HEIGHT, WIDTH, Detector, loss_of, target_for, to_onnx
from train_score import LIBRARY, run_samples

FIRST_SEED = 1000  # lower ones are kept for testing
BATCH, RATE = 32, 0.012


def simulate(library: Path, seed: int, count: int, folder: Path) -> tuple[Tensor, Tensor]:
    """Pictures, and the grid that each should give."""
    sightings = run_samples(folder, library, seed, count, {"write": {"output": "pictures.npy"}})
    pictures = np.load(folder / "pictures.npy").reshape(count, HEIGHT, WIDTH, 3)
    random = np.random.default_rng(seed)
    for blank in range(0, count, 100):  # a lens that is covered or dazzled shows nothing
        colour = random.uniform(0, 280) * random.uniform(0.9, 1.1, 3)
        pictures[blank] = random.normal(colour, random.uniform(0, 8), pictures.shape[1:]).clip(
            0, 255
        )
        sightings[blank] = []
    targets = np.stack([target_for(listed) for listed in sightings])
    return torch.from_numpy(pictures), torch.from_numpy(targets)


def even_out(gradient: Tensor) -> Tensor:
    """The same directions, all with one strength, so that a layer learns in the weak ones too."""
    rows = gradient.flatten(1)
    left, _, right = torch.linalg.svd(rows, full_matrices=False)
    return (left @ right * max(rows.shape) ** 0.5).reshape(gradient.shape)


def train(network: Detector, pictures: Tensor, targets: Tensor, steps: int) -> None:
    """The hidden layers follow their evened-out momentum, which is known as Muon. The rest use
    Adam."""
    kernels = [block[0].weight for block in network.blocks]
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    others = [it for it in network.parameters() if all(it is not kernel for kernel in kernels)]
    adam = torch.optim.Adam(others, fused=True)
    total = 0.0
    for step in range(1, steps + 1):
        batch = torch.randint(len(pictures), (BATCH,))
        loss = loss_of(network(pictures.index_select(0, batch)), targets[batch])
        network.zero_grad()
        loss.backward()
        rate = RATE * min(step / 100, 1 - step / steps)
        adam.param_groups[0]["lr"] = rate
        adam.step()
        for kernel, momentum in zip(kernels, momenta, strict=True):
            momentum.lerp_(kernel.grad, 0.05)
            direction = even_out(momentum.lerp(kernel.grad, 0.05))
            kernel.data -= rate * (0.2 * direction + 0.05 * kernel.data)  # the second is decay
        total += loss.item()
        if step % 1000 == 0:
            print(f"step {step}: loss {total / 1000:.2f}", flush=True)
            total = 0.0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help="the ONNX file to write")
    add("--pictures", type=int, default=30000, help="to simulate, of 55 kB each (%(default)s)")
    add("--steps", type=int, default=7500, help=f"of {BATCH} pictures each (%(default)s)")
    add("--seed", type=int, default=FIRST_SEED, help="of pictures and weights (%(default)s)")
    add("--library", type=Path, default=LIBRARY, help="the example's stages")
    asked = parser.parse_args()
    if asked.steps < 20 or asked.pictures < BATCH:
        parser.error(f"expected at least 20 steps and {BATCH} pictures")
    if asked.seed < FIRST_SEED:
        parser.error(f"expected a seed from {FIRST_SEED} up, since lower ones are kept for testing")
    if not asked.output.parent.is_dir():
        parser.error(f"{asked.output.parent} is not a folder")
    return asked


def main() -> None:
    asked = parse_arguments()
    torch.set_num_threads(1)  # so that a seed gives the same weights on any number of cores
    torch.manual_seed(asked.seed)
    with tempfile.TemporaryDirectory() as scratch:
        pictures, targets = simulate(asked.library, asked.seed, asked.pictures, Path(scratch))
    network = Detector().to(memory_format=torch.channels_last)
    train(network, pictures, targets, asked.steps)
    onnx.save(to_onnx(network), asked.output)


if __name__ == "__main__":
    main()
