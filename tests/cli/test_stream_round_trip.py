"""What is sent must be recorded again as the same samples."""

import json
import socket
import subprocess

import numpy as np
import pytest
import wire
from simulation import FMCW, save

PROTOCOLS = [
    *(f"dca1000 --layout {name}" for name in ("iiqq", "qqii", "lanes4", "offset4", "iq")),
    "dca1000 --layout qqii --bits 12",
    "difi",
    "difi --bits 13",
    "raw",
]


def samples_of(chirpline, name):
    return np.fromfile(chirpline.folder / f"{name}.sigmf-data", "<i2")


def there_and_back(chirpline, through, protocol, *words):
    protocol = "--protocol", *protocol.split()
    chirpline("replay", "run.sigmf-meta", through, *protocol)
    result = chirpline.json("record", through, *protocol, "-o", "back.sigmf-meta", *words)
    assert (result["lost_packets"], result["warnings"]) == (0, [])
    assert np.array_equal(samples_of(chirpline, "back"), samples_of(chirpline, "run"))


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(("channels", "through"), [(1, "a.pcap"), (3, "a.pcapng"), (4, "a.bin")])
def test_flat(chirpline, protocol, channels, through):
    wire.write_recording(chirpline.folder / "run.sigmf-meta", wire.noise(2004, channels, 12))
    words = () if "difi" in protocol else ("--channels", channels)
    there_and_back(chirpline, through, protocol, *words)


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "dca1000 --chirps-per-group 4"])
def test_chirps(chirpline, protocol):
    radar = FMCW | {"transmitters": 3, "receivers": 4, "samples": 50}
    scene = {"radar": radar, "frames": 3, "noise_figure_db": 10, "adc": {"bits": 12}}
    chirpline("simulate", save(chirpline, scene), "-o", "run.sigmf-meta")
    there_and_back(chirpline, "a.pcap", protocol, "--radar", "scene.yaml")


def test_difi_keeps_the_rate_the_frequency_and_the_date(chirpline):
    capture = {"frequency": 1.95e9, "datetime": "2025-02-27T20:34:31.25Z"}
    wire.write_recording(chirpline.folder / "run.sigmf-meta", wire.noise(999), 2.5e6, **capture)
    there_and_back(chirpline, "a.pcap", "difi")
    meta = json.loads((chirpline.folder / "back.sigmf-meta").read_text())
    assert meta["global"]["core:sample_rate"] == 2.5e6
    assert meta["captures"][0]["core:frequency"] == 1.95e9
    assert meta["captures"][0]["core:datetime"].startswith("2025-02-27T20:34:31.25")


@pytest.mark.parametrize("protocol", ["dca1000", "difi", "raw"])
@pytest.mark.parametrize("scheme", ["udp", "tcp"])
def test_live(chirpline, protocol, scheme):
    wire.write_recording(chirpline.folder / "run.sigmf-meta", wire.noise(4000, 2))
    port = wire.free_port(socket.SOCK_DGRAM if scheme == "udp" else socket.SOCK_STREAM)
    common = f"{scheme}://127.0.0.1:{port}", "--protocol", protocol
    words = "-o", "back.sigmf-meta", "--channels", "2", "--frame-rows", "1000", "--frames", "4"
    words = chirpline.path, "record", *common, *words, "--idle-timeout", "60", "--reorder-s", "0.01"
    words += "--buffer", "1M"
    with subprocess.Popen(words, cwd=chirpline.folder) as recorder:
        wire.await_listener(scheme, port, recorder)
        chirpline("replay", "run.sigmf-meta", *common)
        assert recorder.wait(60) == 0
    assert np.array_equal(samples_of(chirpline, "back"), samples_of(chirpline, "run"))


@pytest.mark.parametrize("protocol", ["dca1000", "difi"])
def test_frames_that_a_link_drops_come_back_as_zeros(chirpline, protocol):
    """The sender's own clock makes it far slower than the file, so the link overflows."""
    samples = wire.noise(500 * 200) | 1
    wire.write_recording(chirpline.folder / "run.sigmf-meta", samples, rate_hz=2e6)
    stages = {
        "read": {"input": "run.sigmf-meta", "frame_rows": 500},
        "send": {"output": "-", "protocol": protocol, "speed": 0.25},
    }
    links = [{"from": "read", "to": "send", "policy": "drop", "depth": 2}]
    (chirpline.folder / "p.yaml").write_text(json.dumps({"stages": stages, "links": links}))
    done = chirpline("run", "p.yaml", "--json", text=False)
    sent = json.loads(done.stderr[done.stderr.index(b"{") :])["results"]["send"]
    (chirpline.folder / "a.bin").write_bytes(done.stdout)
    chirpline("record", "a.bin", "--protocol", protocol, "-o", "back.sigmf-meta")
    back = samples_of(chirpline, "back").reshape(-1, 500, 2)
    came = back.any(axis=(1, 2))
    assert (500 * came.sum(), 500 * (~came).sum()) == (sent["rows"], sent["dropped_rows"])
    assert np.array_equal(back[came], samples.reshape(-1, 500, 2)[: len(back)][came])
    assert sent["rows"] < len(samples)
