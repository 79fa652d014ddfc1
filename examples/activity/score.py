"""Scores a model on simulated people that it was not trained on, by running pipeline.yaml."""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import clips
import numpy as np  # type: ignore[import-not-found, unused-ignore]

OFF_TANGENT_DEG = (0, 5), (5, 25), (25, 55), (55, 91)


class Answer(NamedTuple):
    """For one window."""

    clip: clips.Clip
    label: str


def classify(model: Path, drawn: list[clips.Clip], folder: Path) -> list[Answer]:
    answers = []
    for clip in drawn:
        clips.run(
            clips.HERE / "pipeline.yaml",
            f"radar.scene={clips.save_scene(clip, folder)}",
            f"infer.model={model.resolve()}",
            f"write.output={folder / 'activity.npy'}",
            f"table.output={folder / 'activity.csv'}",
        )
        scores = np.load(folder / "activity.npy")
        if scores.shape[-1] != len(clips.LABELS):
            raise SystemExit(f"{model}: expected scores for {', '.join(clips.LABELS)}")
        answers += [Answer(clip, clips.LABELS[i]) for i in scores.argmax(-1).ravel()]
    return answers


def accuracy(answers: list[Answer]) -> float:
    return sum(label == clip.label for clip, label in answers) / len(answers)


def report(answers: list[Answer]) -> None:
    print(f"{'truth':8}" + "".join(f"{label:>7}" for label in clips.LABELS))
    for truth in clips.LABELS:
        said = [label for clip, label in answers if clip.label == truth]
        print(f"{truth:8}" + "".join(f"{said.count(label):7}" for label in clips.LABELS))
    groups = {"all": answers, "all but still": [a for a in answers if a.clip.label != "still"]}
    for low, high in OFF_TANGENT_DEG:
        groups[f"{low} to {min(high, 90)} degrees from tangential"] = [
            answer for answer in answers if low <= abs(answer.clip.aspect_deg - 90) < high
        ]
    for name, group in groups.items():
        if group:
            print(f"{name}: {accuracy(group):.1%} of {len(group)} windows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="an ONNX file with the simulator's labels")
    parser.add_argument("--set", choices=clips.SETS, default="test")
    parser.add_argument("--clips", type=int, default=100, help="for each label (%(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        drawn = clips.draw_clips(asked.set, asked.clips, asked.seed)
        report(classify(asked.model, drawn, Path(folder)))


if __name__ == "__main__":
    main()
