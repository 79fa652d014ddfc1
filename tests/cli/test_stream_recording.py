"""The record and read stages, in pipelines that end well and badly."""

import json
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from recordings import opened, pipeline, ramp, running, sigmf, spans, wait_for_bytes
from simulation import FMCW, save

RAMP = {"pattern": "ramp", "format": "ci16", "rows": 64, "columns": 500}
MIB = 1 << 20


def digest(chirpline, **read):
    words = pipeline(chirpline, {"read": read, "digest": {}})
    return chirpline.json(*words, "--unpaced")["results"]["digest"]


@pytest.fixture
def ram_disk():
    if not Path("/dev/shm").is_dir() or shutil.disk_usage("/dev/shm").free < 256 * MIB:
        pytest.skip("needs 256 MiB in /dev/shm")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.parametrize(
    ("kind", "stored", "columns"),
    [("ci8", "ci16_le", 1), ("ci16", "ci16_le", 9), ("cf32", "cf32_le", 1), ("f32", "rf32_le", 9)],
)
def test_values_are_unchanged(chirpline, tmp_path, kind, stored, columns):
    source = {**RAMP, "format": kind, "channels": 3, "columns": columns, "frames": 5}
    words = pipeline(chirpline, {"generate": source, "record": {"output": "a.sigmf-meta"}})
    result = chirpline.json(*words, "--unpaced")["results"]["record"]
    samples, meta = opened(tmp_path / "a.sigmf-meta")
    expected = ramp(320 * columns, columns).repeat(3, 1)
    assert np.array_equal(samples, expected.real if kind == "f32" else expected)
    assert meta["global"]["core:datatype"] == stored
    assert result["samples"] == len(samples)
    assert result["bytes"] == (tmp_path / "a.sigmf-data").stat().st_size
    bare = chirpline(*words, "--unpaced", "--set", "record.output=-", text=False).stdout
    assert len(bare) == result["bytes"]


def test_a_replay_gives_the_live_results(chirpline, tmp_path):
    scene = {
        "radar": {**FMCW, "receivers": 4},
        "pulses": 32,
        "targets": [{"position_m": [9, 2, 0]}],
    }
    stages = {
        "simulate": {"scene": save(chirpline, scene)},
        "record": {"output": "a.sigmf-meta"},
        "compress": {},
        "digest": {},
    }
    words = pipeline(chirpline, stages, "simulate -> record", "simulate -> compress -> digest")
    live = chirpline.json(*words, "--unpaced")["results"]["digest"]
    words = pipeline(chirpline, {"read": {"input": "a.sigmf-meta"}, "compress": {}, "digest": {}})
    assert chirpline.json(*words)["results"]["digest"] == live
    sigmf().validate.main((str(tmp_path / "a.sigmf-meta"),))  # which exits if it is not valid


def test_dropped_frames_keep_their_time(chirpline, tmp_path):
    source = {**RAMP, "columns": 4, "frames": 60, "period_s": 0.001}
    stages = {"generate": source, "delay": {"seconds": 0.02}, "record": {"output": "a.sigmf-meta"}}
    link = {"from": "generate", "to": "delay", "policy": "drop", "depth": 1}
    result = chirpline.json(*pipeline(chirpline, stages, link, "delay -> record"))
    samples, meta = opened(tmp_path / "a.sigmf-meta")
    expected = ramp(len(samples), 4)
    for first, count in spans(meta, "dropped"):
        expected[first : first + count] = 0
    assert np.array_equal(samples, expected)
    recorded = result["results"]["record"]
    assert recorded["dropped_samples"] == 256 * recorded["dropped_frames"] > 0
    assert chirpline.json("info", "a")["dropped_samples"] == recorded["dropped_samples"]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("place", "mode"), [("disk", "auto"), ("disk", "fast"), ("ram", "fast")])
def test_a_killed_recording_opens(chirpline, request, place, mode, channels):
    folder = request.getfixturevalue("tmp_path" if place == "disk" else "ram_disk")
    path = folder / "a.sigmf-meta"
    source = {**RAMP, "channels": channels, "period_s": 0.001 * channels}
    stages = {"generate": source, "record": {"output": str(path), "write_mode": mode}}
    with running(chirpline, *pipeline(chirpline, stages)) as process:
        wait_for_bytes(process, folder / "a.sigmf-data", 1)
        wait_for_bytes(process, path, 1)
        margin = json.loads(path.read_text())["global"].get("core:trailing_bytes", 0)
        wait_for_bytes(process, folder / "a.sigmf-data", margin + 3 * MIB)
    samples = opened(path, killed=True)[0]
    assert samples.size * 4 >= 2 * MIB
    assert (samples == ramp(len(samples), 500)).all()
    assert chirpline.json("info", path)["rows"] == len(samples) // 500
    assert sorted(file.name for file in folder.glob("*a.sig*")) == ["a.sigmf-data", "a.sigmf-meta"]


def test_a_fast_stream_goes_round_the_ring(chirpline, tmp_path):
    source = {**RAMP, "channels": 3, "frames": 200}  # 77 MB
    stages = {"generate": source, "record": {"output": "a.sigmf-meta", "write_mode": "fast"}}
    words = pipeline(
        chirpline, {**stages, "digest": {}}, "generate -> record", "generate -> digest"
    )
    assert chirpline.json(*words, "--unpaced")["results"]["digest"] == digest(chirpline, input="a")
    (tmp_path / "a.sigmf-data").unlink()


def check_what_was_kept(path, message, least_bytes):
    samples, meta = opened(path)
    assert f"the first {len(samples)} samples" in message
    assert samples.size * 4 == path.with_suffix(".sigmf-data").stat().st_size >= least_bytes
    assert (samples == ramp(len(samples), 500)).all()
    assert "core:trailing_bytes" not in meta["global"]


@pytest.mark.parametrize("mode", ["plain", "fast"])
def test_a_limit_on_the_size_of_files(chirpline, tmp_path, mode):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000001, 3000001))

    record = {"output": "a.sigmf-meta", "write_mode": mode}
    words = pipeline(chirpline, {"generate": {**RAMP, "channels": 3}, "record": record})
    message = chirpline(*words, "--unpaced", code=1, preexec_fn=limit).stderr
    assert "File too large" in message
    check_what_was_kept(tmp_path / "a.sigmf-meta", message, 3000000)


@pytest.mark.parametrize("mode", ["auto", "fast"])
def test_a_full_disk(chirpline, tmp_path, mode):
    (tmp_path / "small").mkdir()
    mount = "mount -t tmpfs -o size=5m none small"
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 300}
    if (
        not shutil.which("unshare")
        or subprocess.run([*alone, mount], check=False, **options).returncode
    ):
        pytest.skip("needs a mount namespace")
    record = {"output": "small/a.sigmf-meta", "write_mode": mode}
    words = pipeline(chirpline, {"generate": {**RAMP, "channels": 3}, "record": record})
    script = f'{mount}; "$@"; code=$?; cp small/* .; exit $code'
    done = subprocess.run(
        [*alone, script, "sh", chirpline.path, *words, "--unpaced"], check=False, **options
    )
    assert (done.returncode, "No space left" in done.stderr) == (1, True), done.stderr
    check_what_was_kept(tmp_path / "a.sigmf-meta", done.stderr, 5 * MIB - 20000)


def test_a_closed_pipe_ends_the_run(chirpline):
    words = pipeline(chirpline, {"generate": RAMP, "record": {"output": "-"}})
    with running(chirpline, *words, "--unpaced") as process:
        assert len(process.stdout.read(1000)) == 1000
        process.stdout.close()
        assert process.wait(120) == 0


@pytest.mark.parametrize("name", ["a", "a.sigmf-data", "a.sigmf-meta"])
def test_a_recording_never_replaces_its_input(chirpline, tmp_path, name):
    for part in "data", "meta":
        shutil.copy(ROOT / f"tests/fixtures/stream-v1.sigmf-{part}", tmp_path / f"a.sigmf-{part}")
    words = pipeline(chirpline, {"read": {"input": name}, "record": {"output": "a.sigmf-meta"}})
    assert "would replace" in chirpline.refuses(*words)


def test_version_1_2_still_opens(chirpline, tmp_path):
    fixture = ROOT / "tests/fixtures/stream-v1.sigmf-meta"
    found = chirpline.json("info", fixture)
    keys = "samples channels lost_samples dropped_samples gap_samples restarts gain_changes"
    assert [found[key] for key in keys.split()] == [20, 2, 2, 4, 4, 1, 1]
    stages = {"read": {"input": str(fixture)}, "record": {"output": "a.sigmf-meta"}}
    assert chirpline.json(*pipeline(chirpline, stages))["frames"] == 5
    (samples, meta), (first_samples, first_meta) = (
        opened(tmp_path / "a.sigmf-meta"),
        opened(fixture),
    )
    assert np.array_equal(samples, first_samples)
    assert list(samples[19]) == [20 - 1j, 20 - 2j]
    assert meta["captures"] == first_meta["captures"]
    first_meta["annotations"][2]["core:label"] = "lost"  # its zeros now come from the source
    assert meta["annotations"] == first_meta["annotations"]


def test_a_batch_keeps_the_marks(chirpline, tmp_path):
    stages = {"read": {"input": str(ROOT / "tests/fixtures/stream-v1"), "repeat": 3}}
    words = pipeline(chirpline, {**stages, "record": {"output": "a.sigmf-meta"}})
    chirpline(*words, "--batch", 4)
    meta = opened(tmp_path / "a.sigmf-meta")[1]
    assert meta["global"]["chirpline:frame_rows"] == 4
    assert spans(meta, "lost") == [
        (20 * n + at, count) for n in range(3) for at, count in ((1, 2), (8, 4))
    ]
    assert [capture["core:sample_start"] for capture in meta["captures"]] == [0, 6, 26, 46]


def test_a_radar_must_fit_the_recording(chirpline, tmp_path):
    stages = {"read": {"input": str(ROOT / "tests/fixtures/stream-v1"), "radar": "radar.yaml"}}
    words = pipeline(chirpline, {**stages, "discard": {}})
    for keys, code, expected in (
        ({"receivers": 2, "samples": 16}, 0, "restarted within a pulse"),
        ({"receivers": 3, "samples": 16}, 2, "radar's 3 channels"),
        ({"receivers": 2}, 2, "found 40 samples"),
    ):
        (tmp_path / "radar.yaml").write_text(json.dumps({**FMCW, **keys}))
        assert expected in chirpline(*words, code=code).stderr


def test_any_file_plays_and_repeats(chirpline, tmp_path):
    pairs = np.random.default_rng(1).integers(-999, 999, (10, 3, 7, 2), "i2")
    np.save(tmp_path / "a.npy", pairs)
    np.save(tmp_path / "thrice.npy", np.tile(pairs, (3, 1, 1, 1)))
    pairs.tofile(tmp_path / "a.cs16")
    thrice = digest(chirpline, input="thrice.npy", frame_rows=4)
    assert digest(chirpline, input="a.npy", frame_rows=4, repeat=3) == thrice
    assert digest(chirpline, input="a.cs16", repeat=3)["crc32"] == thrice["crc32"]
    words = pipeline(chirpline, {"read": {"input": "a.npy", "repeat": 0}, "discard": {}})
    assert chirpline.json(*words, "--frames", 50)["results"]["read"]["passes"] == 50


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (('"chirpline:channel": 1', '"chirpline:channel": 2'), "annotation 1: chirpline:channel"),
        (('"core:sample_count": 2', '"core:sample_count": -2'), "whole numbers"),
        (('"chirpline:gain": 2.5', '"chirpline:gain": 1e99'), "amplitude factor"),
        (('"chirpline:frame_rows": 4', '"chirpline:frame_rows": 4e15'), "lower frame_rows"),
    ],
)
def test_damaged_metadata_is_refused(chirpline, tmp_path, change, words):
    shutil.copy(ROOT / "tests/fixtures/stream-v1.sigmf-data", tmp_path / "a.sigmf-data")
    text = (ROOT / "tests/fixtures/stream-v1.sigmf-meta").read_text()
    (tmp_path / "a.sigmf-meta").write_text(text.replace(*change))
    run = pipeline(chirpline, {"read": {"input": "a"}, "discard": {}})
    assert words in chirpline.refuses(*run)


def test_someone_elses_real_recording(chirpline, tmp_path, data):
    logo = data / "sigmf/sigmf_logo.sigmf-meta"
    found = chirpline.json("info", logo)
    assert (found["type"], found["channels"], found["duration_s"]) == ("real int16", 2, 6)
    words = pipeline(
        chirpline, {"read": {"input": str(logo)}, "record": {"output": "a.sigmf-meta"}}
    )
    chirpline(*words, "--unpaced")
    samples, meta = opened(tmp_path / "a.sigmf-meta")
    assert np.array_equal(samples, opened(logo)[0])
    assert meta["global"]["core:sample_rate"] == 48000


def test_gain_survives(chirpline, data):
    echoes, radar = (data / f"radarsat1/english-bay.{end}" for end in ("mat", "radar.yaml"))
    stages = {
        "read": {"input": str(echoes), "radar": str(radar)},
        "record": {"output": "a.sigmf-meta"},
        "scale": {},
        "digest": {},
    }
    words = pipeline(chirpline, stages, "read -> record", "read -> scale -> digest")
    results = chirpline.json(*words, "--unpaced")["results"]
    assert results["record"]["gain_changes"] > 1
    words = pipeline(chirpline, {"read": {"input": "a"}, "scale": {}, "digest": {}})
    assert chirpline.json(*words, "--unpaced")["results"]["digest"] == results["digest"]
