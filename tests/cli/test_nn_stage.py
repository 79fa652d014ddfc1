"""The infer stage in pipelines. tests/unit/test_nn_stage.c has bytes and lost frames."""

import csv
import json

import numpy as np
import pytest
from conftest import ROOT
from networks import Builder, reference, save
from test_nn_infer import classifier, negation

LABELS = ["walk", "sit down", "=1+1", 'a "b" \\ c', "é|<x>"]
PIPELINE = """
unpaced: true
threads: 1
stages:
  rows: {type: generate, format: f32, rows: 5, columns: 6, frames: 9, period_s: 0.01}
  net: {type: infer, model: m.onnx}
  x: {type: write, output: x.npy}
  y: {type: write, output: y.npy}
  table: {output: y.csv}
links: [rows -> x, rows -> net -> y, net -> table]
"""
BRIEFLY = "--profile-frames", 4, "--profile-rounds", 1, "--profile-s", 0.01, "--observe-s", 0.01


def words(chirpline, shape, *settings, model=None, device="cpu"):
    save(model or classifier(shape, labels=",".join(LABELS)), chirpline.folder / "m.onnx")
    (chirpline.folder / "p.yaml").write_text(PIPELINE)
    return "p.yaml", "--device", device, *(f"--set={setting}" for setting in settings)


def check_scores(folder, summary, shape, hop, scale=1, offset=0):
    """Holds the outputs against ONNX Runtime's for each input, and returns them."""
    x = np.load(folder / "x.npy") * np.float32(scale) + np.float32(offset)
    window = np.prod(shape[1:]) // x[0].size
    inputs = [x[start : start + window] for start in range(0, len(x) - window + 1, hop)]
    expected = reference(classifier(["n", *shape[1:]]), np.reshape(inputs, [-1, *shape[1:]]))
    y = np.load(folder / "y.npy")
    np.testing.assert_allclose(y, expected, atol=1e-5)
    wins = dict(zip(LABELS, np.bincount(y.argmax(1), minlength=5).tolist(), strict=True))
    assert summary["results"]["net"] == {"inputs": len(y), "inputs_with_gaps": 0, "wins": wins}
    return y


@pytest.mark.parametrize(("hop", "batch"), [(1, 1), (3, 4), (8, 1), (11, 2)])
def test_windows(chirpline, tmp_path, hop, batch):
    shape = [1, 1, 8, 6]
    start = words(chirpline, shape, *[f"net.hop={hop}"] * (hop != 8))
    y = check_scores(tmp_path, chirpline.json("run", *start, "--batch", batch), shape, hop)
    with (tmp_path / "y.csv").open(newline="", encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    shown = [label.replace("=", "'=") for label in LABELS]
    assert header == ["frame", "time_s", "label", *shown]
    assert [line[2] for line in lines] == [shown[best] for best in y.argmax(1)]
    rows = np.arange(len(y))
    numbers = np.array([line[:2] + line[3:] for line in lines], float)
    np.testing.assert_allclose(numbers, np.c_[rows, (rows * hop + 3.5) * 0.002, y], atol=1e-7)
    sidecar = json.loads((tmp_path / "y.npy.json").read_text())
    assert (sidecar["labels"], sidecar["first_time_s"]) == (LABELS, pytest.approx(0.007))


@pytest.mark.parametrize("first", [1, "n"])
def test_rows_up_to_a_short_last_frame(chirpline, tmp_path, first):
    shape = [first, 2, 4, 6]
    settings = "rows.channels=8", "net.scale=3", "net.offset=-0.5", "table.output=y.jsonl"
    summary = chirpline.json("run", *words(chirpline, shape, *settings), "--duration-s", 0.046)
    y = check_scores(tmp_path, summary, shape, 1, 3, -0.5)
    lines = [json.loads(line) for line in (tmp_path / "y.jsonl").read_bytes().splitlines()]
    assert len(lines) == 23
    for row, line in enumerate(lines):
        assert line.pop("label") == LABELS[y[row].argmax()]
        expected = {"frame": row, "time_s": row * 0.002, **dict(zip(LABELS, y[row], strict=True))}
        assert line == pytest.approx(expected, abs=1e-7)


def test_rows_never_depend_on_their_frame(chirpline, tmp_path):
    net = Builder(["n", "width"])
    model = net.model(net.node("Softmax", net.input, axis=0))
    chirpline("run", *words(chirpline, [], "net.labels=[a, b, c, d, e, f]", model=model))
    assert np.array_equal(np.load(tmp_path / "y.npy"), np.ones((45, 6)))


@pytest.mark.parametrize(
    "text",
    ["['a', 'b c']\n", "\ufeffa\r\nb c\r\n", '"a"; b c', "a,b c,"],
)
def test_labels_as_people_write_them(chirpline, text):
    net = Builder([1, 2])
    model = net.model(net.node("Neg", net.input), labels=text)
    summary = chirpline.json("run", *words(chirpline, [], "rows.columns=2", model=model))
    assert list(summary["results"]["net"]["wins"]) == ["a", "b c"]


def test_lines_longer_than_the_buffer(chirpline, tmp_path):
    labels = [f"{number:0200}," for number in range(600)]
    net = Builder([1, 600])
    model = net.model(net.node("Neg", net.input), labels=json.dumps(labels))
    chirpline(
        "run",
        *words(chirpline, [], "rows.columns=600", "table.output=y.jsonl", model=model),
        "--frames",
        1,
    )
    lines = [json.loads(line) for line in (tmp_path / "y.jsonl").read_bytes().splitlines()]
    scores = [[line[label] for label in labels] for line in lines]
    np.testing.assert_allclose(scores, -np.load(tmp_path / "x.npy"), atol=1e-7)


@pytest.mark.parametrize(
    ("shape", "setting", "message"),
    [
        ([1, 1, 6, 8], "net.hop=1", "it takes [1, 1, 6, 8], but each row is [6]"),
        ([1, 3, 8, 6], "net.hop=1", "or [T, 6] for a window"),
        ([1, 6, 4], "rows.channels=4", "each row is [4, 6]"),
        ([1, 1, "t", 6], "net.hop=1", "as `shape`"),
        ([1, 1, "t", 6], "net.shape=1,1,46,6", "takes 46 rows, but the whole stream has 45"),
        ([1, 6], "rows.format=cf32", "found cf32"),
        ([1, 6], "net.hop=1", "an infer stage with `labels`"),
        ([1, 6], "net.labels=a,b", "each of its 6 outputs, found 2"),
        ([1, 6], 'net.labels=["a\\nb"]', "one line in label 1"),
        ([1, 6], "net.labels=a,b,a", '"a" twice'),
        ([1, 6], "net.labels=a,b,c,d,e,time_s", "rename that label"),
        ([1, 6], "y.output=m.onnx", "would replace an input"),
    ],
)
def test_refusals(chirpline, shape, setting, message):
    assert message in chirpline.refuses(
        "run", *words(chirpline, [], setting, model=negation(shape))
    )


def test_maps(chirpline, tmp_path):
    save(negation(["n", 1, "velocity", "range"]), tmp_path / "m.onnx")
    (tmp_path / "p.yaml").write_text(f"""
        stages: {{simulate: {{scene: {ROOT / "examples/fmcw.yaml"}}}, compress: , doppler: ,
                 infer: {{model: m.onnx}}, x: {{type: write, output: x.npy}},
                 y: {{type: write, output: y.npy}}}}
        links: [simulate -> compress -> doppler -> infer -> y, doppler -> x]""")
    chirpline("run", "p.yaml", "--unpaced", "--frames", 2, "--device", "cpu", "--threads", 1)
    assert np.array_equal(np.load(tmp_path / "y.npy"), -np.load(tmp_path / "x.npy"))
    x, y = (json.loads((tmp_path / f"{name}.npy.json").read_text()) for name in "xy")
    assert (y["first_time_s"], y["time_step_s"]) == (x["first_time_s"], x["time_step_s"])


def test_a_saved_profile_is_of_one_model(chirpline, tmp_path):
    start = "timing", "check", *words(chirpline, [1, 1, 8, 6], "net.hop=3"), "--deadline-s", 1000
    slow = "--set=rows.period_s=100", "--set=unpaced=false"
    chirpline(*start, *slow, *BRIEFLY, "--save-profile", "saved.json")
    model = classifier([1, 1, 8, 6], labels=",".join(LABELS))
    save(model, tmp_path / "m.onnx")
    chirpline(*start, *slow, "--profile", "saved.json")
    weights = model.graph.initializer[0]
    weights.raw_data = bytes(len(weights.raw_data))
    save(model, tmp_path / "m.onnx")
    assert "net" in chirpline.refuses(*start, *slow, "--profile", "saved.json")


def test_replicas(chirpline, mpirun, tmp_path):
    shape = [1, 1, 8, 6]
    start = words(chirpline, shape, "net.hop=3", "net.rank=all")
    check_scores(tmp_path, mpirun.json(2, "run", *start), shape, 3)
