"""The focus command on a GPU, against the same command on the CPU."""

import os

import numpy as np
import pytest

REQUIRED_DB = 70

AIRBORNE = """\
waveform: lfm
carrier_hz: 9.6e9
sample_rate_hz: 120e6
prf_hz: 500
chirp_rate_hz_per_s: 100e12
pulse_s: 1e-6
near_range_m: 1500
speed_m_per_s: 100
doppler_centroid_hz: 60
"""


def write_echoes(folder, pulses, samples):
    """Writes int8 noise with a bias, and returns the words that focus it."""
    random = np.random.default_rng(1)
    np.save(folder / "echoes.npy", random.integers(-90, 100, (pulses, samples, 2), np.int8))
    np.savetxt(folder / "gain.txt", random.uniform(-6, 6, pulses))
    (folder / "radar.yaml").write_text(AIRBORNE + "pulse_gain_db: gain.txt\n")
    return "focus", "echoes.npy", "--radar", "radar.yaml"


def compare_devices(chirpline, *words):
    """Returns the GPU run's result."""
    on_cpu = chirpline.json(*words, "--device", "cpu", "-o", "cpu.npy")
    on_gpu = chirpline.json(*words, "--device", "cuda", "-o", "gpu.npy")
    assert on_gpu["device"] == "cuda:0"
    for key in "rows", "columns", "valid", "first_time_s", "blocks", "block_pulses":
        assert on_gpu[key] == on_cpu[key]
    expected, found = (np.load(chirpline.folder / name) for name in ("cpu.npy", "gpu.npy"))
    assert 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(found - expected)) >= REQUIRED_DB
    return on_gpu


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("algorithm", ["rda", "csa"])
def test_english_bay(chirpline, data, algorithm):
    folder = data / "radarsat1"
    words = "focus", folder / "english-bay.mat", "--radar", folder / "english-bay.radar.yaml"
    compare_devices(chirpline, *words, "--algorithm", algorithm)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("algorithm", ["rda", "csa"])
@pytest.mark.parametrize("centroid_hz", [60, -1800])
def test_strip_in_blocks(chirpline, tmp_path, algorithm, centroid_hz):
    words = *write_echoes(tmp_path, 30011, 701), "--doppler-centroid-hz", centroid_hz
    result = compare_devices(chirpline, *words, "--algorithm", algorithm, "--memory", "80M")
    assert result["blocks"] > 4


@pytest.mark.usefixtures("gpu")
def test_a_cpu_stage_after_the_gpu(chirpline, tmp_path):
    words = write_echoes(tmp_path, 20011, 333)
    assert compare_devices(chirpline, *words, "--looks", "4x2", "--memory", "40M")["blocks"] > 2


def test_hidden_gpus_leave_the_cpu(chirpline, tmp_path):
    words = *write_echoes(tmp_path, 16, 16), "-o", "image.npy"
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    assert "--device cuda" in chirpline(*words, "--device", "cuda", code=2, env=hidden).stderr
    assert '"device": "cpu"' in chirpline(*words, "--json", env=hidden).stdout
