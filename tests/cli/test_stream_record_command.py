"""chirpline record, from real captures, pipes and loopback."""

import json
import signal
import socket
import struct

import numpy as np
import pytest
from recordings import opened, pipeline, running, sigmf, spans, wait_for_bytes
from simulation import STRIPMAP, save

PACKET_SAMPLES = 364
PAIRS = np.random.default_rng(1).integers(-30000, 30000, (60 * PACKET_SAMPLES, 2), "i2")
SAMPLES = PAIRS[:, :1] + 1j * PAIRS[:, 1:]
OUTPUT = "-o", "run.sigmf-meta"
ONE_THREAD = "--device", "cpu", "--threads", 1  # ThreadSanitizer does not understand OpenMP


@pytest.fixture
def address():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()


def record_words(address, *words):
    return "record", "udp://{}:{}".format(*address), "--protocol", "dca1000", *OUTPUT, *words


def send_when_listening(process, address, numbers):
    assert b"listening" in process.stderr.readline()
    words = PAIRS.reshape(-1, 2, 2).transpose(0, 2, 1).reshape(60, -1)  # I I Q Q
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for n in numbers:
            header = struct.pack("<IQ", n + 1, 4 * PACKET_SAMPLES * n)[:10]
            sender.sendto(header + words[n].tobytes(), address)


def without(*lost):
    expected = SAMPLES.copy()
    for n in lost:
        expected[n * PACKET_SAMPLES : (n + 1) * PACKET_SAMPLES] = 0
    return expected


def test_loopback_with_a_bad_network(chirpline, tmp_path, address):
    numbers = [0, 1, 3, 2, 3, *range(4, 44), *range(46, 60)]  # the loss spans two frames
    words = record_words(
        address, "--layout", "iiqq", "--idle-timeout", 1, "--flush-s", 99, "--json"
    )
    with running(chirpline, *words) as process:
        send_when_listening(process, address, numbers)
        result = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, result["stop_reason"]) == (0, "idle timeout")
    assert (result["lost_packets"], result["duplicate_packets"]) == (2, 1)
    samples, meta = opened(tmp_path / "run.sigmf-meta")
    assert result["samples"] == len(samples)
    assert np.array_equal(samples, without(44, 45))
    assert spans(meta, "lost") == [(44 * PACKET_SAMPLES, 2 * PACKET_SAMPLES)]
    words = pipeline(chirpline, {"read": {"input": "run.sigmf-meta"}, "discard": {}})
    replay = chirpline.json(*words)
    for key in "frames", "frames_with_gaps":
        assert replay[key] == result[key]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_keeps_samples_and_losses(chirpline, tmp_path, address, number):
    words = record_words(address, "--idle-timeout", 0, "--reorder-packets", 2)
    with running(chirpline, *words) as process:
        send_when_listening(process, address, [n for n in range(60) if n != 7])
        wait_for_bytes(process, tmp_path / "run.sigmf-data", 1 << 16)
        process.send_signal(number)
        summary = process.communicate(timeout=120)[0]
    samples, meta = opened(tmp_path / "run.sigmf-meta", killed=True)
    assert np.array_equal(samples, without(7)[: len(samples)])
    assert spans(meta, "lost") == [(7 * PACKET_SAMPLES, PACKET_SAMPLES)]
    if number == signal.SIGINT:
        assert process.returncode == 0
        assert f"Recorded {len(samples)} samples" in summary.decode()


def test_a_stream_that_pauses_is_on_the_disk_before_a_kill(chirpline, tmp_path, address):
    words = record_words(address, "--idle-timeout", 0, "--reorder-s", 0.05)
    with running(chirpline, *words) as process:
        send_when_listening(process, address, range(5))
        wait_for_bytes(process, tmp_path / "run.sigmf-data", 5 * 4 * PACKET_SAMPLES)
        process.kill()
    samples, _ = opened(tmp_path / "run.sigmf-meta", killed=True)
    assert np.array_equal(samples, SAMPLES[: 5 * PACKET_SAMPLES])


def test_silence_leaves_an_earlier_recording(chirpline, tmp_path, address):
    chirpline("record", "-", "--protocol", "raw", *OUTPUT, input=PAIRS.tobytes(), text=False)
    with running(chirpline, *record_words(address, "--idle-timeout", 0.05)) as process:
        process.communicate(timeout=120)
    assert process.returncode == 1
    with running(chirpline, *record_words(address)) as process:
        send_when_listening(process, address, [])
        process.send_signal(signal.SIGINT)
        assert b"was not written" in process.communicate(timeout=120)[1]
    assert process.returncode == 0
    assert np.array_equal(opened(tmp_path / "run.sigmf-meta")[0], SAMPLES)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_real_dca1000_capture(chirpline, tmp_path, data):
    words = "--protocol", "dca1000", "--layout", "qqii", *OUTPUT
    result = chirpline.json("record", data / "mmwave/one-frame.pcap", *words)
    assert [result[key] for key in ("packets", "lost_packets", "samples")] == [12, 0, 4096]
    assert not result["paced"]
    samples = opened(tmp_path / "run.sigmf-meta")[0]
    assert list(samples[[415, 3293, 4065], 0]) == [-88 + 193j, -90 - 615j, 223 + 120j]


@pytest.mark.parametrize(
    ("name", "rate_hz", "lost"), [("Example1_1Msps", 1e6, 0), ("Example3_500Msps", 500e6, 6)]
)
def test_real_difi_captures(chirpline, tmp_path, data, name, rate_hz, lost):
    capture = data / f"difi/{name}_8bits.pcapng"
    result = chirpline.json("record", capture, "--protocol", "difi", *OUTPUT)
    samples, meta = opened(tmp_path / "run.sigmf-meta")
    sigmf().validate.main((str(tmp_path / "run.sigmf-meta"),))  # which exits if it is not valid
    assert (result["packets"], result["lost_packets"]) == (100, lost)
    assert meta["global"]["core:sample_rate"] == rate_hz
    assert {"core:frequency", "core:datetime"} < set(meta["captures"][0])
    gaps = spans(meta, "lost")
    assert sum(count for _, count in gaps) == len(samples) // (100 + lost) * lost
    assert not any(samples[first : first + count].any() for first, count in gaps)


def test_focus_opens_a_recording_with_a_radar(chirpline, tmp_path):
    scene = {"radar": STRIPMAP, "pulses": 128, "samples": 512, "adc": {"bits": 12}}
    save(chirpline, {**scene, "targets": [{"position_m": [24, 5100, 0]}]})
    chirpline("simulate", "scene.yaml", *ONE_THREAD, "-o", "echo.sigmf-meta")
    words = "record", "echo.sigmf-data", "--protocol", "raw"
    assert chirpline.json(*words, "--radar", "scene.yaml", *OUTPUT)["pulses"] == 128
    for name in "echo", "run":
        chirpline("focus", name, *ONE_THREAD, "-o", f"{name}.npy")
    assert np.array_equal(np.load(tmp_path / "run.npy"), np.load(tmp_path / "echo.npy"))
    assert "would replace" in chirpline.refuses(*words, "-o", "echo.sigmf-meta")


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ((), "-o run.sigmf-meta"),
        (("-o", "a.npy"), ".sigmf-meta"),
        (("-o", "no/a.sigmf-meta"), "folder"),
    ],
)
def test_a_bad_output_is_refused_before_listening(chirpline, address, words, expected):
    source = "udp://{}:{}".format(*address), "--protocol", "difi", "--idle-timeout", 0
    assert expected in chirpline.refuses("record", *source, *words)
