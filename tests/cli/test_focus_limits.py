"""Long strips under a memory limit, bad input, and the command's conventions."""

import io
import os
import pty
import resource
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scenes import AIRBORNE, SPACEBORNE, echoes, focus, noise, signal_to_error_db

WORDS = "focus", "raw.npy", "--radar", "radar.yaml", "--device", "cpu"

# A child starts with its parent's peak, so a small process stands between pytest and the command.
MEASURE = (
    "import os, sys; pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]);"
    "_, code, usage = os.wait4(pid, 0); print(usage.ru_maxrss * 1024); sys.exit(code != 0)"
)


def peak_bytes(chirpline, *words):
    if os.environ.get("CHIRPLINE_SANITIZED"):
        pytest.skip("the sanitizers' own memory would be measured")
    command = [sys.executable, "-S", "-c", MEASURE, chirpline.path, *words, "--quiet"]
    done = subprocess.run(command, cwd=chirpline.folder, capture_output=True, check=True)
    return int(done.stdout)


def save_integers(path, shape):
    np.save(path, np.random.default_rng(1).integers(-90, 90, (*shape, 2), np.int8))


@pytest.mark.parametrize(
    ("pulses", "words"),
    [
        (4000, ("-o", "out.npy", "--autofocus")),
        (4000, ("-o", "out.tif", "--threads", "64")),
        (40000, ("-o", "out.png")),
    ],
)
def test_strip_stays_within_memory(chirpline, tmp_path, pulses, words):
    save_integers(tmp_path / "raw.npy", (pulses, 1000))
    AIRBORNE.save(tmp_path / "radar.yaml")
    assert peak_bytes(chirpline, *WORDS, *words, "--memory", "40M") <= 40 << 20


def test_resident_block_takes_at_most_2_2_times_its_size(chirpline):
    peak = peak_bytes(chirpline, "bench", "--device", "cpu", "--size", "4096", "--repeats", "1")
    assert peak <= 2.2 * 8 * 4096**2


@pytest.mark.parametrize("degrees", [0, 9, -9])
def test_blocks_match_the_whole(chirpline, degrees):
    radar, raw = AIRBORNE.squinted(degrees), noise((4201, 333), 2)
    whole, one = focus(chirpline, raw, radar, "--algorithm", "csa")
    assert one["blocks"] == 1
    for memory in "22M", "30M":
        strip, many = focus(chirpline, raw, radar, "--algorithm", "csa", "--memory", memory)
        assert many["blocks"] > 1
        assert signal_to_error_db(strip.pixels, whole.pixels) > 70


@pytest.mark.parametrize("more", [(), ("--autofocus",)])
def test_too_little_memory_names_what_is_needed(chirpline, tmp_path, more):
    np.save(tmp_path / "raw.npy", noise((3000, 900), 3))
    SPACEBORNE.save(tmp_path / "radar.yaml")
    message = chirpline.refuses(*WORDS, *more, "-o", "out.npy", "--memory", "8M")
    needed = message.split("needs --memory ")[1].split()[0]
    assert chirpline.json(*WORDS, *more, "-o", "out.npy", "--memory", needed)["blocks"] > 1


def test_high_prf_is_narrowed_to_the_beam_to_fit(chirpline):
    radar = replace(AIRBORNE, prf_hz=1600)
    raw = echoes(radar, (9000, 300), [radar.point(4000, 20)], 200)
    image, result = focus(chirpline, raw, radar, "--memory", "36M")
    assert "to fit in memory" in result["warnings"][0]
    peak = np.unravel_index(np.abs(image.pixels).argmax(), image.pixels.shape)
    assert peak == pytest.approx(image.place(radar.point(4000, 20)), abs=0.6)


def test_threads_and_instruction_sets_agree(chirpline, monkeypatch):
    raw, radar, cpu = noise((301, 777), 4), AIRBORNE.squinted(15), ("--device", "cpu")
    best = focus(chirpline, raw, radar, *cpu, "--threads", "1")[0].pixels
    assert np.array_equal(focus(chirpline, raw, radar, *cpu, "--threads", "5")[0].pixels, best)
    monkeypatch.setenv("CHIRPLINE_SIMD", "plain")
    plain, result = focus(chirpline, raw, radar, *cpu)
    assert "plain" in result["device_name"]
    assert signal_to_error_db(plain.pixels, best) > 100


@pytest.fixture
def scene(tmp_path):
    """Good input, and an earlier output that must survive."""
    np.save(tmp_path / "raw.npy", noise((200, 300), 5))
    AIRBORNE.save(tmp_path / "radar.yaml")
    (tmp_path / "out.npy").write_text("earlier")
    yield tmp_path
    assert (tmp_path / "out.npy").read_text() == "earlier"
    assert {path.name for path in tmp_path.iterdir()} == {"raw.npy", "radar.yaml", "out.npy"}


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("carrier_hz", 9.6, "another unit"),
        ("carrier_hz", 9.6e6, "bandwidth"),
        ("carrier_hz", "9.6 GHz", "plain number in Hz"),
        ("sample_rate_hz", 120, "another unit"),
        ("prf_hz", 0.4, "kHz"),
        ("prf_hz", 0, "expected"),
        ("pulse_s", 2, "another unit"),
        ("pulse_s", 0.01, "longer than its period"),
        ("chirp_rate_hz_per_s", 50, "another unit"),
        ("chirp_rate_hz_per_s", 50e15, "another unit"),
        ("near_range_m", -5, "expected"),
        ("speed_m_per_s", ".nan", "plain number"),
        ("doppler_centroid_hz", 1e5, "squint"),
        ("doppler_bandwidth_hz", 900, "at most prf_hz"),
        ("prf_hzz", 400, "did you mean prf_hz?"),
        ("carrier_ghz", 9.6, "did you mean carrier_hz?"),
    ],
)
def test_bad_radar_key(chirpline, scene, key, value, cause):
    AIRBORNE.save(scene / "radar.yaml", **{key: value})
    message = chirpline.refuses(*WORDS, "-o", "out.npy")
    lines = (scene / "radar.yaml").read_text().splitlines()
    assert f"radar.yaml:{lines.index(f'{key}: {value}') + 1}: {key}: " in message
    assert cause in message


@pytest.mark.parametrize(("key", "value"), [("near_range_m", 850), ("speed_m_per_s", 7.062)])
def test_kilometres_from_orbit(chirpline, scene, key, value):
    SPACEBORNE.save(scene / "radar.yaml", **{key: value})
    assert key in chirpline.refuses(*WORDS, "-o", "out.npy")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--algoritm", "csa"), "did you mean --algorithm?"),
        (("--algorithm", "omega"), "rda|csa"),
        (("--window", "kaiser"), "kaiser:2.5"),
        (("--window=taylor:1:30",), "whole N"),
        (("--looks", "0"), "--looks"),
        (("--looks", "500"), "more than the image"),
        (("--memory",), "needs a value"),
        (("--device", "cpu"), "twice"),
        (("--pulse-gain-db", "absent.txt"), "absent.txt"),
        (("extra.npy",), "extra.npy: No such file"),
    ],
)
def test_bad_usage(chirpline, scene, words, cause):
    assert cause in chirpline.refuses(*WORDS, "-o", "out.npy", *words)


def test_missing_pieces(chirpline, scene):
    assert "-o" in chirpline.refuses(*WORDS)
    assert "--radar" in chirpline.refuses("focus", "raw.npy", "-o", "out.npy")
    assert "replace the input" in chirpline.refuses(*WORDS, "-o", "./raw.npy")
    assert "cuda:99" in chirpline.refuses(*WORDS[:4], "-o", "out.npy", "--device", "cuda:99")
    (scene / "radar.yaml").write_text("carrier_hz: 9.6e9\nprf_hz: 400\n")
    assert "missing sample_rate_hz, chirp_rate" in chirpline.refuses(*WORDS, "-o", "out.npy")
    (scene / "radar.yaml").write_text("start_hz: 77e9\nwaveform: fmcw\n")
    assert "missing sample_rate_hz, chirp_rate_hz_per_s, chirp_period_s" in chirpline.refuses(
        *WORDS, "-o", "out.npy"
    )


def test_bad_echoes(chirpline, scene):
    raw, whole = np.load(scene / "raw.npy"), (scene / "raw.npy").read_bytes()
    for size in 0, 50, len(whole) - 8:
        (scene / "raw.npy").write_bytes(whole[:size])
        assert "raw.npy" in chirpline.refuses(*WORDS, "-o", "out.npy")
    raw[177, 42] = np.nan
    np.save(scene / "raw.npy", raw)
    message = chirpline.refuses(*WORDS, "-o", "out.npy")
    assert all(word in message for word in ("NaN", "177", "42"))


def test_full_disk_fails_cleanly(chirpline, scene):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "out.npy" in chirpline(*WORDS, "-o", "out.npy", code=1, preexec_fn=limit).stderr


def test_image_streams_to_standard_output(chirpline):
    image, _ = focus(chirpline, noise((90, 310), 6), AIRBORNE, "--device", "cpu")
    done = chirpline(*WORDS, "-o", "-", text=False)
    assert np.array_equal(np.load(io.BytesIO(done.stdout)), image.pixels)
    assert b"on cpu" in done.stderr
    assert "standard output" in chirpline.refuses(*WORDS, "-o", "-", "--json")


def test_progress_bar_appears_on_a_terminal_only(chirpline, tmp_path):
    focus(chirpline, noise((90, 310), 6), AIRBORNE)
    assert chirpline(*WORDS, "-o", "out.npy").stderr == ""
    screen, terminal = pty.openpty()
    command = [chirpline.path, *WORDS, "-o", "out.npy"]
    subprocess.run(command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    assert b"100%" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
