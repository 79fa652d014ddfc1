"""chirpline run: pipeline files, their checks, and what a run reports."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, ROOT

ROW = """
stages:
  source: {type: generate, pattern: ramp, format: f32, rows: 2, columns: 3, period_s: 1e-4}
  scale: {factor: 2}
  digest:
"""


@pytest.fixture
def write(tmp_path):
    def save(text, name="p.yaml"):
        (tmp_path / name).write_text(text)
        return name

    return save


def ramp(rows):
    return np.repeat(np.arange(rows) % 100, 3).reshape(rows, 3).astype(np.float32)


def crc(values):
    return f"{zlib.crc32(np.ascontiguousarray(values, np.float32).tobytes()):08x}"


@pytest.mark.parametrize("more", [[], ["--unpaced"], ["--batch", 7], ["--threads", 1]])
def test_a_row_of_stages(chirpline, write, more):
    done = chirpline.json("run", write(ROW), "--frames", 30, "--device", "cpu", *more)
    assert done["results"]["digest"]["crc32"] == crc(2 * ramp(60))
    assert (done["frames"], done["bytes"], done["dropped_frames"]) == (30, 720, 0)
    assert done["paced"] == ("--unpaced" not in more)
    assert not done["paced"] or done["elapsed_s"] >= 30e-4
    for times in done["latency_s"], done["stages"]["scale"]["latency_s"]:
        assert 0 < times["p50"] <= times["p99"] <= times["p999"] <= times["max"]


@pytest.mark.parametrize("more", [[], ["--unpaced"]])
def test_the_loop_is_a_running_average(chirpline, more):
    sets = ["pattern=ramp", "format=f32", "rows=2", "columns=3", "period_s=1e-4"]
    more = [*more, *(f"--set=source.{key}" for key in sets)]
    done = chirpline.json("run", ROOT / "examples/loop.pipeline.yaml", *more)
    frames, average, residues = ramp(200).reshape(100, 2, 3), np.float32(0), []
    for frame in frames:
        average = np.float32(0.1) * frame + np.float32(0.9) * average
        residues.append(frame - average)
    assert done["results"]["check"]["crc32"] == crc(residues)


def test_version_1_still_runs(chirpline):
    done = chirpline.json("run", ROOT / "tests/fixtures/pipeline-v1.yaml")
    frames, total, out = ramp(16).reshape(4, 4, 3), 0, []
    for index, frame in enumerate(frames):
        total = frame + 0.5 * total
        out.append(total + (frames[(index + 1) // 2 - 1] if index else 0))
    assert done["results"]["digest"]["crc32"] == crc(out)
    assert done["stages"]["digest"]["deadline_s"] == 20
    assert "deadline_s" not in done["stages"]["discard"]
    assert done["groups"]["fast"]["cores"] == [0]


def test_files_as_people_save_them(chirpline, tmp_path):
    text = ROW.replace("scale: {factor", "Scale: {FACTOR").replace("period_s", "period-s")
    text += "Links: source->SCALE  ->  digest  # in a row\n"
    (tmp_path / "p.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    done = chirpline.json("run", "p.yaml", "--duration-s", 5e-4)
    assert done["results"]["digest"]["crc32"] == crc(2 * ramp(10))


def test_overrides(chirpline, write):
    sets = (
        "scale.factor=3",
        "source.rows=4",
        "frames=5",
        "groups.main.workers=3",
        "source.period_s=",
    )
    done = chirpline.json("run", write(ROW), "--unpaced", *(f"--set={line}" for line in sets))
    assert done["results"]["digest"]["crc32"] == crc(3 * ramp(20))
    assert done["groups"]["main"]["workers"] == 3
    assert done["links"][0]["period_s"] == 0.01


SOURCES = "stages:\n  a: {type: generate}\n  b: {type: generate, %s}\n  add:\n  digest:\n"
JOINED = "links: [a -> add.a, b -> add.b, add -> digest]\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (SOURCES % "columns: 7" + JOINED, "add: its inputs differ in shape.*16 x 1 x 7"),
        (SOURCES % "period_s: 1" + JOINED, "add: its inputs differ in rate"),
        (SOURCES % "" + "links: [a -> add -> digest, b -> digest]", "add.b is not wired"),
        (SOURCES % "" + "links: [a -> add -> digest, a -> add.b]", "output b.out is not wired"),
        (
            SOURCES % "" + "links: [a -> add.c]",
            r"p.yaml:6: add has no input called \"c\"; it has a\|b",
        ),
        (SOURCES % "" + "links: [a -> addd]", "did you mean add"),
        (SOURCES % "" + "links: [digest -> add]", "digest has no output"),
        (SOURCES % "" + "links: [a add]", "joined by ->"),
        (SOURCES % "" + "links: [{from: a, to: add, policy: lose}]", r"block\|drop"),
        (SOURCES % "" + "links: [{from: a, to: add, exact: true}]", "exact is for"),
        (SOURCES % "", "without links.*a cannot feed b"),
        (SOURCES % "colums: 2", "p.yaml:3: colums: unknown key; did you mean columns"),
        (SOURCES % "rows: 0", "p.yaml:3: rows: expected 1 to"),
        (SOURCES % "group: fast", 'p.yaml:3: b: there is no group called "fast"'),
        (SOURCES % "device: cuda", "a generate stage cannot run on a GPU"),
        (
            "stages: {generate: , add: , scale: }\nlinks: [generate -> add -> scale -> add.b]",
            "cycle",
        ),
        ("stages: {a: {type: fokus}}", "did you mean focus"),
        ('stages: {"a b": {type: generate}}', "expected a name"),
        ("stages: [generate, digest]", "found a list"),
        ("carrier_hz: 1e9", "not a pipeline file"),
        ("version: 2\nnovelty: 1\n" + ROW, "later Chirpline"),
        ("deadline: 1" + ROW, "did you mean deadline_s"),
        ("batch: 1.5" + ROW, "whole number"),
        ("batch: auto" + ROW, "needs deadline_s"),
        ("memory: 100" + ROW, "it needs .* of host memory"),
        (ROW.replace("columns: 3", "columns: 268435456, channels: 99"), "largest ring is"),
        (ROW.replace("rows: 2, columns: 3", "rows: 2e8, columns: 2e8"), "over 1 TiB"),
        ("groups: {a: {cores: [0]}, b: {cores: [0]}}" + ROW, "core 0 belongs to a"),
        ("libraries: [none.so]" + ROW, "p.yaml:1: libraries: cannot load ./none.so"),
        ("trace: p.yaml" + ROW, "would replace an input"),
        ("stages:\n" + "".join(f"  s{i}: {{type: scale}}\n" for i in range(65)), "at most 64"),
    ],
    ids=lambda value: value[-24:],
)
def test_refusals(chirpline, write, text, words):
    assert re.search(words, chirpline.refuses("run", write(text), "--check"))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("scal.factor=1", "did you mean scale"),
        ("scale.facto=1", "--set scale: facto: unknown key; did you mean factor"),
        ("scale.factor=x", "--set scale: factor: expected a plain number"),
        ("scale.factor", "expected STAGE.KEY=VALUE"),
        ("groups.none.workers=1", "has no such group"),
    ],
)
def test_bad_overrides(chirpline, write, line, words):
    assert words in chirpline.refuses("run", write(ROW), "--set", line)


def test_checking_starts_nothing(chirpline, write, tmp_path):
    text = "stages: {generate: , a: {type: record, output: a.sigmf-meta}, b: {type: record}}\n"
    name = write(text + "links: [generate -> a, generate -> b]\ntrace: t.json")
    done = chirpline.json("run", name, "--check", "--set", "b.output=b.sigmf-meta")
    assert not done["started"]
    assert done["links"][0]["shape"] == [16, 1, 256]
    assert os.listdir(tmp_path) == [name]
    assert "another output" in chirpline.refuses("run", name, "--set", "b.output=a.sigmf-data")


def test_graphviz_draws_the_graph(chirpline):
    dot = chirpline("run", ROOT / "examples/loop.pipeline.yaml", "--graph", "-").stdout
    assert dot.startswith("digraph")
    assert dot.endswith("}\n")
    if not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    plain = subprocess.run(
        ["dot", "-Tplain"], input=dot, text=True, capture_output=True, check=True
    )
    edges = {tuple(line.split()[1:3]) for line in plain.stdout.splitlines() if line[:4] == "edge"}
    assert len(edges) == 5
    assert {("sum", "sum"), ("source", "residue")} < edges


def test_a_slow_stage_is_counted_in_the_summary_and_the_trace(chirpline, write, tmp_path):
    text = """
    deadline_s: 0.01
    threads: 3
    stages: {generate: {period_s: 0.001, frames: 60}, delay: {seconds: 0.02}, digest: , discard: }
    links: [{from: generate, to: delay, policy: drop, depth: 1},
            delay -> digest, generate -> discard]
    """
    done = chirpline.json("run", write(text), "--trace", "t.json")
    taken, dropped = done["results"]["digest"]["frames"], done["dropped_frames"]
    assert dropped > 0
    assert taken + dropped == done["stages"]["discard"]["frames"] == 60
    assert done["stages"]["digest"]["deadline_misses"] == taken
    assert any("delay was too slow" in line for line in done["warnings"])
    events = json.loads((tmp_path / "t.json").read_text())
    names = [event["name"] for event in events]
    assert (names.count("delay"), names.count("delay: dropped")) == (taken, dropped)
    assert names.count("digest: deadline missed") == taken
    ends = {}
    for span in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"]):
        assert span["ts"] >= ends.get(span["tid"], 0) - 0.002  # Perfetto drops spans that overlap
        ends[span["tid"]] = span["ts"] + span["dur"]
    assert set(ends) <= {event["tid"] for event in events if event["name"] == "thread_name"}


def test_a_slow_stage_that_blocks_is_named(chirpline, write):
    text = "stages: {generate: {period_s: 1e-4, frames: 12}, delay: {seconds: 0.01}, digest: }"
    done = chirpline.json("run", write(text))
    assert done["results"]["digest"]["frames"] == 12
    assert done["underruns"] > 0
    assert done["links"][0]["blocked_s"] > 0
    assert any("delay is too slow, and held generate back" in line for line in done["warnings"])


def test_batches_hide_no_loss_and_no_wait(chirpline, write):
    text = """
    batch: 10
    stages: {generate: {period_s: 0.001, frames: 100}, delay: {seconds: 0.03}, digest: }
    """
    done = chirpline.json(
        "run",
        write(text),
        "--set",
        "links.generate.delay.policy=drop",
        "--set",
        "links.generate.delay.depth=1",
    )
    assert 100 - done["results"]["digest"]["frames"] == done["dropped_frames"]
    assert done["links"][0]["policy"] == "drop"

    text = "stages: {generate: {period_s: 0.002, frames: 20}, reframe: {rows: 16}, digest: }"
    done = chirpline.json("run", write(text), "--batch", 10, "--set", "reframe.deadline_s=0.009")
    assert done["latency_s"]["max"] >= 0.018
    assert done["stages"]["reframe"]["deadline_misses"] >= 10


def test_the_virtual_clock_gives_no_stale_frame(chirpline, write):
    text = """
    stages:
      a: &ramp {type: generate, frames: 30, pattern: ramp, format: f32, rows: 1, columns: 3}
      b: *ramp
      less: {type: add, factor_b: -1}
      other: {type: add}
      digest:
      discard:
    links: [a -> less -> digest, {from: b, to: less.b, policy: latest}, other -> discard,
            {from: b, to: other.a, depth: 1}, {from: b, to: other.b, policy: latest}]
    """
    done = chirpline.json("run", write(text), "--unpaced")
    assert done["results"]["digest"]["crc32"] == crc(np.zeros(90))


LAGGING = """
stages:
  g: {type: generate, frames: 50, pattern: ramp, format: f32, rows: 1, columns: 3}
  big: {type: reframe, rows: 10}
  small: {type: reframe, rows: 1}
  add: {factor_a: 0}
  digest:
links: [g -> big -> small -> add.a -> digest, g -> add.b]
"""


def test_a_join_with_a_branch_that_lags(chirpline, write):
    words = "run", write(LAGGING), "--unpaced"
    assert chirpline.json(*words)["results"]["digest"]["crc32"] == crc(ramp(50))
    done = chirpline.json(*words, "--set", "links.g.add.policy=latest")
    assert done["results"]["digest"]["crc32"] == crc(ramp(50) // 10 * 10 + 9)
    assert "lends 4 buffers; expected 10" in chirpline.refuses(*words, "--set", "g.buffers=4")
    assert chirpline.json(*words, "--set", "g.buffers=10")["frames"] == 50


def test_batch_auto(chirpline, write):
    """Filling n frames takes n - 1 periods, which here are long beside any load on the machine."""
    text = "batch: auto\nstages: {generate: {period_s: 10}, delay: {seconds: 0.002}, digest: }"
    done = chirpline.json("run", write(text), "--deadline-s", 65, "--unpaced", "--frames", 70)
    assert (done["batch"], done["results"]["digest"]["frames"]) == (7, 70)
    assert 60.003 < done["predicted_latency_s"] < 65
    assert chirpline.json("run", "p.yaml", "--check", "--deadline-s", 60.002)["batch"] == 6
    done = chirpline.json("run", "p.yaml", "--check", "--deadline-s", 0.001)
    assert done["batch"] == 1
    assert "no batch meets the deadline" in done["warnings"][0]
    loop = ROOT / "examples/loop.pipeline.yaml"
    assert chirpline.json("run", loop, "--check", "--batch=auto", "--deadline-s=9")["batch"] == 1


def test_refused_privileges_are_warnings(chirpline, write):
    def forbid():
        resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, 0))

    name = write("lock_memory: true\ngroups: {main: {realtime_priority: 9}}" + ROW)
    words = [chirpline.path, "run", name, "--frames", "3", "--json", "--device", "cpu"]
    if os.geteuid() == 0:
        humble = ["setpriv", "--bounding-set=-sys_nice,-ipc_lock", "--inh-caps=-all"]
        if subprocess.run([*humble, "true"], check=False).returncode:
            pytest.skip("this root cannot give up its privileges")
        words = [*humble, *words]
    done = subprocess.run(
        words, cwd=chirpline.folder, capture_output=True, text=True, check=True, preexec_fn=forbid
    )
    assert json.loads(done.stdout)["frames"] == 3
    assert "group main was refused SCHED_FIFO" in done.stderr
    # The sanitizers' own mlockall does nothing, and succeeds.
    assert "locking memory was refused" in done.stderr or os.environ.get("CHIRPLINE_SANITIZED")


def test_a_paced_source_goes_just_below_its_group(chirpline, write):
    if subprocess.run(["chrt", "-f", "9", "true"], check=False).returncode:
        pytest.skip("SCHED_FIFO is refused here")
    name = write("groups: {main: {realtime_priority: 9}}\nstages: {generate: , discard: }")
    words = [chirpline.path, "run", name, "--device", "cpu", "--duration-s", "60", "--quiet"]
    with subprocess.Popen(words, cwd=chirpline.folder) as run:
        found = {}
        while not {"main", "generate"} <= set(found) and run.poll() is None:
            time.sleep(0.01)
            for task in Path(f"/proc/{run.pid}/task").iterdir():
                thread = (task / "comm").read_text().strip()
                if priority := os.sched_getparam(int(task.name)).sched_priority:
                    found[thread] = priority
        run.terminate()
    assert (found["main"], found["generate"]) == (9, 8)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_drains(chirpline, write, tmp_path, number):
    name = write(ROW.replace("scale: {factor: 2}", "delay: {seconds: 0.005}"))
    words = [chirpline.path, "run", name, "--json", "--trace", "t.json"]
    words = ["env", "--default-signal=HUP", *words]  # in case these tests run under nohup
    with subprocess.Popen(words, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        trace = tmp_path / "t.json"
        while not (trace.exists() and '"name":"digest"' in trace.read_text()):
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(number)
        done = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 0
    assert done["stopped"]
    assert done["results"]["digest"]["crc32"] == crc(ramp(2 * done["frames"]))
    assert json.loads(trace.read_text())


def test_a_stage_from_a_library(chirpline, write, tmp_path):
    library = BUILD / "examples/canceller.so"
    example = ROOT / "examples/canceller.pipeline.yaml"
    assert "did you mean" not in chirpline.refuses("run", example)
    done = chirpline.json("run", example, "--library", library, "--unpaced", "--frames", 1)
    assert np.isfinite(done["results"]["canceller"]["cancellation_db"])

    shutil.copy(library, tmp_path)
    stages = "stages: {generate: {pattern: ramp, rows: 4, columns: 3}, canceller: , digest: }"
    name = write("libraries: [canceller.so]\n" + stages)
    done = chirpline.json("run", name, "--frames", 5, "--unpaced")
    assert done["results"]["digest"]["crc32"] == crc(np.repeat([0] + 19 * [1], 6))
    assert "canceller" in chirpline.json("run", name, "--stages")["types"]
    assert "expected cf32" in chirpline.refuses("run", name, "--set", "generate.format=ci16")


def test_a_library_by_name(chirpline, write, tmp_path):
    """It is found beside the file or the program, never in the working directory."""
    (tmp_path / "here").mkdir()
    stages = "deadline_s: 9\nstages: {generate: {cost_s: 1e-5}, canceller: , digest: }"
    plan = "timing", "plan", "here/p.yaml", "-o", "planned.yaml", "--profile-frames", 4
    plan += "--profile-rounds", 1, "--profile-s", 0.01, "--observe-s", 0.01
    shutil.copy(BUILD / "examples/canceller.so", tmp_path / "mine.so")
    message = chirpline.refuses("run", write("libraries: [mine]\n" + stages, "here/p.yaml"))
    assert "no mine.so in here, " in message
    assert "/examples, " in message
    shutil.move(tmp_path / "mine.so", tmp_path / "here")
    for name, written in ("mine", "here/mine.so"), ("canceller", "canceller"):
        write(f"libraries: [{name}]\n" + stages, "here/p.yaml")
        chirpline(*plan, "--set", "generate.period_s=1")
        assert re.match(rf"libraries:\W+{written}\]?\n", (tmp_path / "planned.yaml").read_text())
        chirpline("run", "planned.yaml", "--check")


def test_the_list_of_stages(chirpline):
    text = chirpline("run", "--stages").stdout
    for name in "simulate", "read", "receive", "compress", "focus", "multilook", "record", "send":
        assert f"\n{name}: " in "\n" + text
    assert "give a pipeline file" in chirpline.refuses("run")


def test_the_benchmark_gives_every_figure(chirpline, tmp_path):
    words = "--duration-s", 0.05, "--bytes-per-s", 1e7, "--ram-disk", ".", "--device", "cpu"
    done = chirpline.json("bench", "stream", *words)
    assert done["ingest"]["lossless"]
    assert done["disk"]["fraction"] > 0
    assert done["hand_off"]["other_core"]["p99"] > 0
    assert done["memory"]["frames"] == 3334
    assert not os.listdir(tmp_path)
