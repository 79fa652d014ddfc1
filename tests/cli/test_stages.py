"""The radar stages in pipelines, against the batch commands and closed forms."""

import io
import json
import shutil
import signal
import subprocess

import numpy as np
import pytest
from conftest import ROOT
from PIL import Image as Picture
from scenes import C, signal_to_error_db
from simulation import FMCW, GROUND_BASED, STRIPMAP, save, simulate, unmodulated

RADAR = STRIPMAP | {"pulse_s": 0.4e-6, "chirp_rate_hz_per_s": 250e12, "antenna_length_m": 1.5}
STRIP = {
    "radar": RADAR | {"doppler_centroid_hz": 300},
    "pulses": 2500,
    "samples": 160,
    "noise_figure_db": 0,
    "power_w": 1e3,
    "targets": [{"position_m": [x, 5040 + x / 20, 0], "rcs_m2": 10} for x in range(200, 1100, 150)],
}
SIMULATE = {"type": "simulate", "scene": "scene.yaml"}


def pipeline(chirpline, *stages):
    """Saves a chain of stages, each named after its type, and returns the words that run it."""
    named = {stage["type"]: stage for stage in stages}
    text = {"version": 1, "stages": named, "links": [" -> ".join(named)]}
    (chirpline.folder / "pipeline.yaml").write_text(json.dumps(text))
    return "run", "pipeline.yaml", "--unpaced"


def write(name):
    return {"type": "write", "output": name}


def load(chirpline, name):
    path = chirpline.folder / name
    return np.load(path), json.loads(path.with_name(f"{name}.json").read_text())


def check_against_command(chirpline, *words):
    """Compares strip.npy with what `focus` makes."""
    chirpline("focus", *words, "--device", "cpu", "-o", "batch.npy")
    (expected, batch), (found, strip) = load(chirpline, "batch.npy"), load(chirpline, "strip.npy")
    assert found.shape == expected.shape
    assert signal_to_error_db(found, expected) > 60  # white noise is the worst case for seams
    for key in "rows", "columns", "first_time_s", "time_step_s", "first_range_m", "range_step_m":
        assert strip[key] == pytest.approx(batch[key], rel=1e-12)
    assert strip["detected"] == batch["detected"]
    return batch, strip


@pytest.mark.parametrize(("algorithm", "frames"), [("rda", 250), ("csa", 213)])
def test_a_strip_in_blocks_is_the_commands(chirpline, algorithm, frames):
    simulate(chirpline, STRIP | {"pulses": 10 * frames})
    stage = {"type": "focus", "algorithm": algorithm, "window": "hann"}
    words = pipeline(chirpline, SIMULATE | {"pulses": "endless"}, stage, write("strip.npy"))
    result = chirpline.json(*words, "--frames", frames, "--device", "cpu")
    words = "echo.npy", "--keep-bias", "--algorithm", algorithm, "--window", "hann"
    batch, strip = check_against_command(chirpline, *words)
    assert strip["valid"] == batch["valid"]
    assert strip["options"]["block_pulses"] < strip["rows"] == result["results"]["write"]["rows"]
    chirpline("quality", "strip.npy")


def test_looks_across_blocks(chirpline):
    simulate(chirpline, STRIP | {"pulses": 1810})
    save(chirpline, STRIP)
    stages = SIMULATE, {"type": "focus"}, {"type": "multilook", "looks": "7x3"}, write("strip.npy")
    chirpline(*pipeline(chirpline, *stages), "--frames", 181)
    batch, strip = check_against_command(chirpline, "echo.npy", "--keep-bias", "--looks", "7x3")
    assert np.subtract(batch["valid"], strip["valid"]).tolist() in ([0, 0, 0, 0], [0, 1, 0, 0])


def test_english_bay(chirpline, data):
    echoes, radar = (data / "radarsat1" / f"english-bay.{end}" for end in ("mat", "radar.yaml"))
    measured = chirpline.json("focus", echoes, "--radar", radar, "-o", "batch.npy")
    source = {"type": "read", "input": str(echoes), "radar": str(radar)}
    message = chirpline.refuses(*pipeline(chirpline, source, {"type": "focus"}, write("strip.npy")))
    assert "`chirpline focus --json` measures it" in message
    stage = {
        "type": "focus",
        "doppler_centroid_hz": measured["doppler_centroid_hz"],
        "iq_bias": measured["measured"]["iq_bias"],
        "block_pulses": 2048,
    }
    chirpline(*pipeline(chirpline, source, stage, write("strip.npy")))
    (expected, batch), (found, strip) = load(chirpline, "batch.npy"), load(chirpline, "strip.npy")
    assert signal_to_error_db(found, expected) > 65
    assert strip["valid"] == batch["valid"]


def test_every_format_holds_the_same_strip(chirpline):
    save(chirpline, STRIP | {"pulses": 300})
    words = pipeline(chirpline, SIMULATE, {"type": "focus"}, write("strip.npy"))
    for name in "strip.npy", "strip.tif", "strip.png":
        chirpline(*words, "--set", f"write.output={name}")
    image = np.load(chirpline.folder / "strip.npy")
    piped = chirpline(*words, "--set", "write.output=-", text=False).stdout
    assert np.array_equal(np.load(io.BytesIO(piped)), image)
    assert Picture.open(chirpline.folder / "strip.png").size == image.shape[::-1]
    if (chirpline.path.parent / "modules" / "chirpline-tiff.so").exists():
        assert chirpline.json("compare", "strip.npy", "strip.tif")["identical"]


def test_a_signal_ends_an_endless_strip_with_the_rows_so_far(chirpline):
    save(chirpline, STRIP | {"pulses": "endless"})
    stages = {"simulate": SIMULATE, "focus": {"type": "focus"}, "write": write("strip.npy")}
    stages["tap"] = {"type": "record", "output": "-"}
    links = ["simulate -> focus -> write", "simulate -> tap"]
    (chirpline.folder / "tapped.yaml").write_text(json.dumps({"stages": stages, "links": links}))
    words = chirpline.path, "run", "tapped.yaml", "--unpaced"
    with subprocess.Popen(words, cwd=chirpline.folder, stdout=subprocess.PIPE) as process:
        echoes = process.stdout.read(2000 * 160 * 8)
        process.send_signal(signal.SIGINT)
        echoes += process.stdout.read()
    assert process.returncode == 0
    np.save(chirpline.folder / "echo.npy", np.frombuffer(echoes, np.complex64).reshape(-1, 160))
    check_against_command(chirpline, "echo.npy", "--radar", "scene.yaml", "--keep-bias")


def test_written_echoes_carry_their_radar(chirpline):
    expected, _ = simulate(chirpline, STRIP | {"pulses": 64, "adc": {"bits": 12}})
    chirpline(*pipeline(chirpline, SIMULATE, write("raw.npy")))
    assert np.array_equal(np.load(chirpline.folder / "raw.npy") @ [1, 1j], expected[:, 0])
    chirpline("focus", "raw.npy", "-o", "image.npy")


CHIPS = np.exp(2j * np.pi * np.arange(40) ** 2 / 100)
WAVEFORMS = {
    "lfm": GROUND_BASED | {"receivers": 2},
    "barker": unmodulated(waveform="barker", code_length=13, pulse_s=1.3e-6),
    "file": unmodulated(
        waveform="file", pulse_s=None, waveform_samples=[[z.real, z.imag] for z in CHIPS]
    ),
    "fmcw": FMCW | {"transmitters": 2, "receivers": 2},
    "falling fmcw": FMCW | {"chirp_rate_hz_per_s": -30e12, "samples": 100},
}


def point_scene(radar):
    """A point on column 60, its range, and the wavelength at the middle sample."""
    if radar.get("waveform") == "fmcw":
        rate, samples = radar["chirp_rate_hz_per_s"], radar["samples"]
        range_m = 60 * C * radar["sample_rate_hz"] / (2 * abs(rate) * samples)
        middle_s = radar["adc_start_s"] + (samples - 1) / (2 * radar["sample_rate_hz"])
        carrier_hz = radar["start_hz"] + rate * middle_s
    else:
        range_m = radar["near_range_m"] + 60 * C / (2 * radar["sample_rate_hz"]) - 1e-6
        carrier_hz, samples = radar["carrier_hz"], 200
    scene = {"radar": radar, "frames": 2, "samples": samples, "adc": {"bits": 16}}
    return scene | {"targets": [{"position_m": [range_m, 0, 0]}]}, range_m, C / carrier_hz


@pytest.mark.parametrize("waveform", WAVEFORMS)
def test_a_point_compresses_at_its_range(chirpline, waveform):
    scene, range_m, wavelength_m = point_scene(WAVEFORMS[waveform])
    echoes, _ = simulate(chirpline, scene)
    chirpline(*pipeline(chirpline, SIMULATE, {"type": "compress"}, write("range.npy")))
    profiles, sidecar = load(chirpline, "range.npy")
    profiles = profiles.reshape(echoes.shape)
    assert np.all(np.abs(profiles).argmax(axis=-1) == 60)
    assert sidecar["first_range_m"] + 60 * sidecar["range_step_m"] == pytest.approx(range_m)
    peak = np.abs(echoes).max() * np.exp(-4j * np.pi * range_m / wavelength_m)
    assert profiles[..., 60] == pytest.approx(np.full(echoes.shape[:2], peak), rel=0.01)
    chirpline("compare", "range.npy", "range.npy")


@pytest.mark.parametrize(
    ("stages", "words"),
    [
        ([{"type": "compress"}, {"type": "focus"}], "found compressed ones"),
        ([{"type": "focus"}, {"type": "compress"}], "expected a radar's echoes"),
        ([{"type": "focus", "doppler_centroid_hz": "auto"}], "cannot be surveyed"),
        ([{"type": "focus", "block_pulses": 64}], "within its overlap"),
        ([{"type": "focus", "doppler_bandwidth_hz": 500}], "expected at most prf_hz"),
        ([{"type": "focus", "pulse_gain_db": "gain.txt"}], "the source's radar"),
        ([{"type": "focus"}, {"type": "multilook", "looks": "1x900"}], "160 columns"),
    ],
)
def test_refusals(chirpline, stages, words):
    save(chirpline, STRIP | {"pulses": "endless"})
    command = pipeline(chirpline, SIMULATE, *stages, write("strip.npy"))
    assert words in chirpline.refuses(*command, "--check")


def test_the_example_and_the_files_that_it_reads(chirpline):
    for name in "stripmap.pipeline.yaml", "coast.yaml", "coast.png":
        shutil.copy(ROOT / "examples" / name, chirpline.folder)
    words = "run", "stripmap.pipeline.yaml", "--unpaced", "--frames", 2
    assert "replace" in chirpline.refuses(*words, "--set", "picture.output=coast.png")
    assert chirpline.json(*words)["warnings"] == []
    assert Picture.open(chirpline.folder / "strip.png").size == (840, 4)
