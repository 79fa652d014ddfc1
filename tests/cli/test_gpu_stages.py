"""The radar stages on a GPU, against the same pipeline on the CPU."""

import numpy as np
import pytest
from scenes import signal_to_error_db
from simulation import save
from test_stages import SIMULATE, STRIP, pipeline, write


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("stage", ["focus", "compress"])
def test_a_gpu_gives_the_cpus_stream(chirpline, stage):
    save(chirpline, STRIP | {"pulses": "endless", "adc": {"bits": 12}})
    source = SIMULATE | {"device": "cpu"}
    words = *pipeline(chirpline, source, {"type": stage}, write("out.npy")), "--frames", 413
    found = {}
    for device in "cpu", "cuda":
        chirpline(*words, "--device", device)
        found[device] = np.load(chirpline.folder / "out.npy")
    assert 70 < signal_to_error_db(found["cuda"], found["cpu"]) < 200
