"""What `focus` writes must open in NumPy, GDAL and Pillow, and its inputs must fit in memory."""

import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.io
from PIL import Image
from test_formats_read import save_v73

RADAR = {
    "carrier_hz": 9.6e9,
    "sample_rate_hz": 60e6,
    "prf_hz": 500,
    "chirp_rate_hz_per_s": 1e14,
    "pulse_s": 0.5e-6,
    "near_range_m": 1000,
    "speed_m_per_s": 100,
    "doppler_centroid_hz": 0,
}
FOCUS = ("focus", "--device=cpu", "--radar=radar.yaml")
ECHOES = np.random.default_rng(2).normal(size=(300, 101, 2)).astype("f4").view("c8")[..., 0]


@pytest.fixture
def image(chirpline, tmp_path, monkeypatch):
    """The echoes, focused to a .npy file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "radar.yaml").write_text(json.dumps(RADAR))
    np.save("echoes.npy", ECHOES)
    chirpline(*FOCUS, "echoes.npy", "-o", "out.npy")
    return np.load("out.npy")


def test_npy_on_standard_output(chirpline, image):
    assert image.dtype == np.complex64
    before = sorted(os.listdir())
    done = chirpline(*FOCUS, "echoes.npy", "-o", "-", text=False)
    assert np.array_equal(np.load(io.BytesIO(done.stdout)), image)
    assert sorted(os.listdir()) == before


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL (gdal-bin)")
def test_gdal_opens_the_tiff(chirpline, image):
    chirpline(*FOCUS, "echoes.npy", "-o", "out.tif")
    done = subprocess.run(["gdalinfo", "-json", "out.tif"], capture_output=True, check=True)
    assert not done.stderr
    assert [band["type"] for band in json.loads(done.stdout)["bands"]] == ["CFloat32"]
    subprocess.run(["gdal_translate", "-q", "-of", "ENVI", "out.tif", "out.bin"], check=True)
    assert np.array_equal(np.fromfile("out.bin", "c8").reshape(image.shape), image)


def test_png_rises_with_the_magnitude(chirpline, image):
    chirpline(*FOCUS, "echoes.npy", "-o", "out.png")
    with Image.open("out.png") as picture:
        assert picture.mode == "L"
        greys = np.array(picture, int)
    assert greys.shape == image.shape
    in_order = greys.ravel()[np.argsort(abs(image).ravel())]
    assert np.diff(in_order).min() >= -1
    assert (in_order[0], in_order[-1]) == (0, 255)


@pytest.mark.parametrize("name", ["out.tiff", "out.png"])
def test_every_format_has_the_same_sidecar(chirpline, image, tmp_path, name):
    chirpline(*FOCUS, "echoes.npy", "-o", name)
    ours, npy = (json.loads((tmp_path / f"{n}.json").read_text()) for n in (name, "out.npy"))
    assert (ours["format"], ours["format_version"]) == ("chirpline-image", 1)
    assert ours["time_step_s"] == 1 / RADAR["prf_hz"]
    assert all(ours[key] == npy[key] for key in ("first_time_s", "first_range_m", "valid"))


def test_sigmf_needs_no_radar_file(chirpline, image, tmp_path):
    radar = dict(RADAR)
    captures = [{"core:sample_start": 0, "core:frequency": radar.pop("carrier_hz")}]
    keys = {"core:datatype": "cf32_le", "core:sample_rate": radar.pop("sample_rate_hz")}
    keys |= {"chirpline:samples": ECHOES.shape[1], "chirpline:radar": radar}
    (tmp_path / "a.sigmf-meta").write_text(json.dumps({"global": keys, "captures": captures}))
    ECHOES.tofile("a.sigmf-data")
    chirpline("focus", "--device=cpu", "a.sigmf-data", "-o", "again.npy")
    assert np.array_equal(np.load("again.npy"), image)


def test_a_late_nan_leaves_the_earlier_output(chirpline, image, tmp_path):
    np.save("echoes.npy", np.vstack([ECHOES, np.full_like(ECHOES[:1], np.nan)]))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "NaN at row 300" in chirpline.refuses(*FOCUS, "echoes.npy", "-o", "out.npy")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


# A child inherits the peak of the process that starts it, so a small one must do that.
PEAK_KIB = (
    "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True);"
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


@pytest.mark.parametrize("version", ["7", "7.3"])
def test_a_compressed_mat_larger_than_memory(chirpline, image, version):
    strip = np.tile(ECHOES[:50].astype("c16"), (540, 1))
    assert strip.nbytes > 40 << 20
    np.save("strip.npy", strip.astype("c8"))
    if version == "7":
        scipy.io.savemat("strip.mat", {"a": strip}, do_compression=True)
    else:
        save_v73("strip.mat", {"a": strip}, compression="gzip", compression_opts=1)
    words = [*FOCUS, "--memory=32M", "strip.mat", "-o", "strip-out.npy"]
    done = subprocess.run(
        [sys.executable, "-c", PEAK_KIB, chirpline.path, *words], capture_output=True, check=True
    )
    if b"__asan_init" not in chirpline.path.read_bytes():
        assert int(done.stdout.split()[-1]) <= 32 << 10
    chirpline(*FOCUS, "--memory=32M", "strip.npy", "-o", "expected.npy")
    # The formats hold different amounts of memory, so the blocks may differ.
    chirpline("compare", "strip-out.npy", "expected.npy", "--tolerance-db=30")

    message = chirpline(*words, code=1, env={**os.environ, "TMPDIR": "absent"}).stderr
    assert "TMPDIR" in message
