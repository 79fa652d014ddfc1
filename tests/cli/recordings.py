"""Makes recordings through pipelines, and opens them with the SigMF project's own package."""

import contextlib
import json
import os
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from conftest import ROOT

sys.path.append(str(ROOT / "build" / "python"))


def sigmf():
    """The package, which scripts/setup.sh installs. Without it a test is skipped, except in CI."""
    if os.environ.get("CHIRPLINE_REQUIRE_DATA"):
        return __import__("sigmf.validate")
    pytest.importorskip("sigmf.validate")
    return sys.modules["sigmf"]


def opened(path, killed=False):
    """The samples as [sample][channel], unscaled, and the metadata, once both have validated."""
    package = sigmf()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if killed:  # an annotation is written before its samples
            warnings.filterwarnings("ignore", "Data source ends before")
        recording = package.sigmffile.fromfile(path, skip_checksum=True, autoscale=False)
        recording.validate()
    samples = recording.read_samples().reshape(-1, recording.num_channels)
    return samples, json.loads(path.read_text())


def spans(meta, label):
    return [
        (note["core:sample_start"], note["core:sample_count"])
        for note in meta["annotations"]
        if note["core:label"] == label
    ]


def pipeline(chirpline, stages, *links):
    """Saves a pipeline, by default of the stages in a row, and returns the words that run it."""
    text = json.dumps({"stages": stages, "links": links or [" -> ".join(stages)]})
    (chirpline.folder / "pipeline.yaml").write_text(text)
    return "run", "pipeline.yaml", "--device", "cpu"


def ramp(samples, columns):
    """What `generate` makes of that pattern, as a column."""
    return (np.arange(samples) // columns % 100 * (1 + 1j))[:, None]


@contextlib.contextmanager
def running(chirpline, *words, **options):
    words = [chirpline.path, *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, cwd=chirpline.folder, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_bytes(process, path, size):
    deadline = time.monotonic() + 120
    while not (path.exists() and path.stat().st_size >= size):
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)
