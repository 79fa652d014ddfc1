"""Scenes as packets."""

import json
import signal
import socket
import subprocess

import numpy as np
import pytest
import wire
from simulation import FMCW, save, simulate

SCENE = {
    "radar": FMCW | {"transmitters": 2, "receivers": 2, "frame_period_s": 0.01},
    "frames": 3,
    "noise_figure_db": 10,
    "targets": [{"position_m": [10, 1], "rcs_m2": 1}],
}
COUNTED = SCENE | {"adc": {"bits": 12}}


def as_streams(echoes):
    """[pulse][channel][sample] to [sample][channel][I, Q]."""
    streams = echoes.transpose(0, 2, 1).reshape(-1, echoes.shape[1])
    return np.stack([streams.real, streams.imag], axis=-1)


def test_a_capture_has_the_files_echoes_and_truth(chirpline):
    echoes, filed = simulate(chirpline, COUNTED)
    result = chirpline.json("simulate", "scene.yaml", "-o", "sent.pcap", "--protocol", "difi")
    captured = wire.read_capture(chirpline.folder / "sent.pcap")
    packets = [each.payload for each in captured]
    assert np.array_equal(wire.difi_samples(packets), as_streams(echoes))
    for key in "pulses", "channels", "samples", "duration_s", "uv_per_count", "radar":
        assert result[key] == filed[key]
    truths = [(chirpline.folder / f"{name}.truth.csv").read_text() for name in ("sent", "echo")]
    assert truths[0] == truths[1]

    context = wire.Difi(packets[0])
    assert context.pair(19) >> 20 == FMCW["sample_rate_hz"]
    level_dbm = np.uint16(context.words[17]).astype(np.int16) / 128
    peak_v = 32767 * result["uv_per_count"] * 1e-6
    assert level_dbm == pytest.approx(10 * np.log10(peak_v**2 / 50 * 1e3), abs=0.01)
    # A frame's 8 x 4 x 128 samples are spread over its whole period.
    gaps_us = np.diff([each.time_us for each in captured if len(each.payload) == 1468])
    assert gaps_us == pytest.approx(1e4 * 360 / 4096, abs=1)


def test_floats_get_a_converter(chirpline):
    echoes, _ = simulate(chirpline, SCENE)
    result = chirpline.json("simulate", "scene.yaml", "-o", "sent.pcap", "--protocol", "difi")
    sent = wire.difi_samples(wire.payloads(chirpline.folder / "sent.pcap"))
    assert sent == pytest.approx(as_streams(echoes) / result["uv_per_count"], abs=0.51)
    assert abs(sent).max() > 1 << 13
    assert result["warnings"] == []


def test_a_protocol_on_standard_output(chirpline):
    echoes, _ = simulate(chirpline, SCENE)
    done = chirpline("simulate", "scene.yaml", "-o", "-", "--protocol", "raw", text=False)
    assert np.array_equal(np.frombuffer(done.stdout, np.complex64), echoes.ravel())
    assert b"underruns" in done.stderr


def test_an_endless_scene_runs_in_real_time_until_a_signal(chirpline):
    echoes, _ = simulate(chirpline, COUNTED)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as bound:
        bound.bind(("127.0.0.1", 0))
        bound.settimeout(60)
        words = "scene.yaml", "-o", f"udp://127.0.0.1:{bound.getsockname()[1]}", "--json"
        words += "--protocol", "dca1000", "--pulses", "endless", "--truth", "truth.csv"
        with subprocess.Popen(
            [chirpline.path, "simulate", *words], cwd=chirpline.folder, stdout=subprocess.PIPE
        ) as process:
            packets = [bound.recv(65536) for _ in range(30)]
            process.send_signal(signal.SIGINT)
            result = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 0
    assert np.array_equal(wire.dca1000_samples(packets, "iiqq") @ [1, 1j], echoes.ravel()[:10920])
    assert result["endless"]
    assert result["paced"]
    assert result["underruns"] >= 0
    assert result["pacing_error_s"]["max"] > 0
    lines = (chirpline.folder / "truth.csv").read_text().splitlines()
    assert len([line for line in lines if line[0].isdigit()]) == result["pulses"] // 8


def test_a_scene_that_cannot_keep_up_has_underruns(chirpline):
    scene = COUNTED | {"radar": FMCW | {"loops": 2048, "samples": 256}, "frames": 12}
    words = "-o", "/dev/null", "--protocol", "raw", "--speed", 1e6, "--threads", 1
    scene["targets"] = [{"position_m": [10, y], "rcs_m2": 1} for y in range(20)]
    assert chirpline.json("simulate", save(chirpline, scene), *words)["underruns"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o udp://127.0.0.1:9", "protocol is missing"),
        ("-o echo.npy --layout qqii", "needs --protocol"),
        ("-o echo.npy --protocol difi", "packets cannot go"),
        ("-o scene.yaml --protocol difi", "would replace"),
        ("-o a.pcap --protocol difi --truth a.pcap", "would replace"),
        ("-o a.pcap --protocol difi --sample-rate-hz 5", "from their radar"),
        ("-o a.pcap --protocol dca1000 --chirps-per-group 3", "divisor of a frame's 16 chirps"),
    ],
)
def test_refusals(chirpline, words, message):
    assert message in chirpline.refuses("simulate", save(chirpline, SCENE), *words.split())
    assert len(list(chirpline.folder.iterdir())) == 1


def test_a_pipeline_scales_floats_by_its_first_frame(chirpline):
    echoes, _ = simulate(chirpline, SCENE)
    stages = {"simulate": {"scene": "scene.yaml"}, "send": {"output": "a.pcap", "protocol": "difi"}}
    pipeline = {"stages": stages, "links": ["simulate -> send"]}
    (chirpline.folder / "p.yaml").write_text(json.dumps(pipeline))
    result = chirpline.json("run", "p.yaml")
    sent = wire.difi_samples(wire.payloads(chirpline.folder / "a.pcap"))
    assert np.array_equal(sent, np.rint(as_streams(echoes) * result["results"]["send"]["scale"]))
    assert 1 << 12 <= abs(sent[: 8 * 128]).max() <= 1 << 13
    assert "suits the first frame" in result["warnings"][0]
