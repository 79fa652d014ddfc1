"""What `replay` sends, read by decoders that share no code with it."""

import json
import os
import signal
import socket
import subprocess
from fractions import Fraction

import numpy as np
import pytest
import wire
from simulation import FMCW, save

LAYOUTS = "iiqq", "qqii", "lanes4", "offset4", "iq"


def recording(chirpline, samples, **facts):
    return wire.write_recording(chirpline.folder / "run.sigmf-meta", samples, **facts)


def capture(chirpline, source, protocol, *words, name="out.pcap"):
    result = chirpline.json("replay", source, name, "--protocol", protocol, *words)
    return wire.payloads(chirpline.folder / name), result


def start(chirpline, *words):
    words = [chirpline.path, "replay", *map(str, words), "--json"]
    return subprocess.Popen(words, cwd=chirpline.folder, stdout=subprocess.PIPE)


def finish(process):
    output, _ = process.communicate(timeout=60)
    assert process.returncode == 0
    return json.loads(output)


@pytest.fixture
def listener():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as bound:
        bound.bind(("127.0.0.1", 0))
        bound.settimeout(60)
        yield bound, f"udp://127.0.0.1:{bound.getsockname()[1]}"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("bits", [12, 16])
def test_flat_dca1000(chirpline, layout, bits):
    samples = wire.noise(1001, 4, bits)
    words = "--layout", layout, "--bits", bits, "--frame-rows", 77
    packets, result = capture(chirpline, recording(chirpline, samples), "dca1000", *words)
    assert np.array_equal(wire.dca1000_samples(packets, layout, bits), samples.reshape(-1, 2))
    assert [len(packet) for packet in packets] == [1466] * 11
    assert (result["packets"], result["bytes"], result["warnings"]) == (11, 11 * 1466, [])


@pytest.mark.parametrize(
    ("layout", "group", "receivers"),
    [*((layout, 1, 4) for layout in LAYOUTS), ("qqii", 4, 4), ("lanes4", 1, 3)],
)
def test_chirps_go_in_the_layouts_order(chirpline, layout, group, receivers):
    radar = FMCW | {"transmitters": 2, "receivers": receivers, "samples": 30}
    scene = {"radar": radar, "frames": 2, "noise_figure_db": 10, "adc": {"bits": 16}}
    for name in "echo.npy", "echo.sigmf-meta":
        chirpline("simulate", save(chirpline, scene), "-o", name)
    chirps = np.load(chirpline.folder / "echo.npy").reshape(-1, group, receivers, 30, 2)
    words = "--layout", layout, "--chirps-per-group", group
    packets, _ = capture(chirpline, "echo.sigmf-meta", "dca1000", *words)
    if layout == "lanes4":
        found = wire.dca1000_words(packets).view(np.int16)
        assert np.array_equal(found, chirps.transpose(0, 1, 3, 4, 2).ravel())
    else:
        order = (0, 1, 3, 2, 4) if layout == "offset4" else (0, 2, 1, 3, 4)
        found = wire.dca1000_samples(packets, layout)
        assert np.array_equal(found, chirps.transpose(order).reshape(-1, 2))


def test_dca1000_in_a_byte_stream_has_lengths(chirpline):
    samples = wire.noise(400)
    chirpline("replay", recording(chirpline, samples), "out.bin", "--protocol", "dca1000")
    data = (chirpline.folder / "out.bin").read_bytes()
    packets = data[:1470], data[1470:]
    assert [int.from_bytes(packet[4:8], "little") for packet in packets] == [1456, 144]
    packets = [packet[:4] + packet[8:] for packet in packets]
    assert np.array_equal(wire.dca1000_samples(packets, "iiqq"), samples[:, 0])


def test_a_last_sample_without_its_pair_is_sent(chirpline):
    samples = wire.noise(365)
    packets, result = capture(chirpline, recording(chirpline, samples), "dca1000")
    assert wire.dca1000_samples(packets, "iiqq").tolist() == [*samples[:, 0].tolist(), [0, 0]]
    assert "zero samples were added" in result["warnings"][0]


@pytest.mark.parametrize("bits", range(4, 17))
def test_difi_at_every_depth(chirpline, bits):
    samples = wire.noise(3001, 3, bits)
    source = recording(chirpline, samples, rate_hz=3e6, datetime="2025-02-27T20:34:31.9999Z")
    packets, _ = capture(chirpline, source, "difi", "--bits", bits, "--frame-rows", 500)
    assert np.array_equal(wire.difi_samples(packets), samples)
    assert max(map(len, packets)) <= 1472
    assert wire.Difi(packets[0]).time_s == 1740688471 + Fraction(9999, 10000)
    assert not any(wire.Difi(packet).pad_bits for packet in packets[:-3])


def test_difi_repeats_its_context_and_fills_jumbo_packets(chirpline):
    samples = wire.noise(50000, 2)
    source = recording(chirpline, samples, rate_hz=1e5, frequency=77e9)
    words = "--packet-bytes", 8972, "--stream-id", 7, "--speed", 2, "--port", 5000
    packets, result = capture(chirpline, source, "difi", *words, name="out.pcapng")
    assert np.array_equal(wire.difi_samples(packets), samples)
    assert max(map(len, packets)) == 8972
    contexts = [packet for packet in map(wire.Difi, packets) if not packet.is_data]
    assert [(each.stream, each.count) for each in contexts] == [
        (stream, count) for count in range(6) for stream in (7, 8)
    ]
    assert [each.words[7] >> 31 for each in contexts[::2]] == [1, 0, 0, 0, 0, 0]
    assert contexts[0].pair(13) == 77 * 10**9 << 20
    assert (result["packets"], result["context_packets"]) == (46, 12)
    captured = wire.read_capture(chirpline.folder / "out.pcapng")
    assert {each.port for each in captured} == {5000}
    times_us = [each.time_us for each in captured if len(each.payload) == 8972]
    assert np.diff(times_us) == pytest.approx(2236 / 1e5 / 2 / 2 * 1e6, abs=1)


def test_difi_is_like_a_real_devices(chirpline, data):
    real = wire.payloads(data / "difi/Example1_1Msps_8bits.pcapng")
    samples = np.concatenate([wire.Difi(packet).samples(8) for packet in real[:100]])
    source = recording(chirpline, samples[:, None].astype(np.int8), frequency=1.95e9)
    (context, *ours), _ = capture(chirpline, source, "difi", "--bits", 8)
    for our, their in zip(ours, real[:100], strict=True):
        assert (our[0], our[1] >> 4, our[2:16]) == (their[0], their[1] >> 4, their[2:16])
        assert our[28:] == their[28:]
    context, theirs = wire.Difi(context), wire.Difi(real[100])
    assert context.words[0] & ~0xF0000 == theirs.words[0] & ~0xF0000
    for word in 1, 2, 3, 7, 8, 13, 14, 19, 20, 25, 26:
        assert context.words[word] == theirs.words[word]


@pytest.mark.parametrize(
    ("raw_format", "kind", "zero"),
    [("auto", "<i2", 0), ("ci8", "i1", 0), ("cu8", "u1", 128), ("cf32", "<f4", 0)],
)
def test_raw_on_standard_output(chirpline, raw_format, kind, zero):
    samples = wire.noise(999, 3, bits=8)
    words = "-", "--protocol", "raw", "--raw-format", raw_format
    done = chirpline("replay", recording(chirpline, samples), *words, text=False)
    assert np.array_equal(np.frombuffer(done.stdout, kind), samples.ravel() + zero)
    assert b"standard output" in done.stderr


def test_integers_that_do_not_fit_are_refused(chirpline):
    samples = wire.noise(2000, bits=8)
    samples[1500, 0, 1] = 128
    words = recording(chirpline, samples), "out.pcap", "--protocol", "difi", "--bits", 8
    assert "128, in row 1500, does not fit in 8 bits" in chirpline.refuses("replay", *words)
    assert not (chirpline.folder / "out.pcap").exists()
    assert chirpline.json("replay", *words, "--scale", 0.5)["clipped_values"] == 0


def test_floats_are_scaled_to_fit_the_whole_file(chirpline):
    samples = (wire.noise(4000) * np.geomspace(1e-9, 1e-5, 4000)[:, None, None]).astype(np.float32)
    source = recording(chirpline, samples)
    packets, result = capture(chirpline, source, "difi", "--frame-rows", 100)
    sent = wire.difi_samples(packets)
    assert np.array_equal(sent, np.rint(samples * result["scale"]))
    assert abs(sent).max() >= 1 << 14
    assert result["warnings"] == []

    packets, result = capture(chirpline, source, "difi", "--scale", 1 << 20)
    wanted = np.rint(samples * (1 << 20))
    assert np.array_equal(wire.difi_samples(packets), wanted.clip(-32768, 32767))
    assert result["clipped_values"] == np.sum(wanted != wanted.clip(-32768, 32767)) > 0
    assert "clip" in result["warnings"][0]


def test_floats_that_are_whole_numbers_go_unchanged(chirpline):
    samples = wire.noise(500, bits=10)
    packets, _ = capture(chirpline, recording(chirpline, samples.astype(np.float32)), "difi")
    assert np.array_equal(wire.difi_samples(packets), samples)


@pytest.mark.parametrize("words", [[], ["--unpaced"], ["--unpaced", "--no-offload"]])
def test_udp_keeps_packets_apart(chirpline, listener, words):
    bound, address = listener
    samples = wire.noise(5000, 2)
    source = recording(chirpline, samples, rate_hz=1e5)
    result = chirpline.json("replay", source, address, "--protocol", "difi", *words)
    packets = [bound.recv(65536) for _ in range(result["packets"] + result["context_packets"])]
    assert np.array_equal(wire.difi_samples(packets), samples)
    assert result["paced"] == (not words)
    assert result["refusals"] == 0
    if not words:
        error = result["pacing_error_s"]
        assert 0 < error["mean"] <= error["max"]
        assert result["underruns"] >= 0
        assert result["elapsed_s"] >= 0.045, "no packet may leave early"


def test_an_unknown_rate_is_assumed_or_given(chirpline, listener):
    words = recording(chirpline, wire.noise(1000), rate_hz=None), listener[1]
    words += "--protocol", "dca1000"
    assert "rate is not known" in chirpline.json("replay", *words)["warnings"][0]
    result = chirpline.json("replay", *words, "--sample-rate-hz", 1e5)
    assert (result["warnings"], result["duration_s"]) == ([], pytest.approx(0.01))


@pytest.mark.parametrize("count", [10, 10000])
def test_no_listener_is_a_warning(chirpline, count):
    words = recording(chirpline, wire.noise(count)), f"udp://127.0.0.1:{wire.free_port()}"
    result = chirpline.json("replay", *words, "--protocol", "dca1000")
    assert result["refusals"] > 0
    assert result["samples"] == count
    assert len(result["warnings"]) == 1
    assert "nobody is listening" in result["warnings"][0]


def test_two_threads_send_the_same_packets(chirpline):
    samples = wire.noise(500000, 2, bits=12)
    source = recording(chirpline, samples, datetime="2025-01-01T00:00:00Z")
    words = "--bits", 12, "--frame-rows", 150001, "--send-threads"
    (one, _), (two, result) = (capture(chirpline, source, "difi", *words, n) for n in (1, 2))
    assert (two, result["threads"]) == (one, 2)
    for row in 1000, 60000:  # in the first thread's batch, and in the second's
        wide = samples.copy()
        wide[row] = 2048
        refusal = recording(chirpline, wide), "out.pcap", "--protocol=difi", *words, 2
        assert f"in row {row}," in chirpline.refuses("replay", *refusal)


def test_repeats_run_on_as_one_stream(chirpline):
    samples = wire.noise(1000)
    packets, _ = capture(chirpline, recording(chirpline, samples), "difi", "--repeat", 3)
    assert np.array_equal(wire.difi_samples(packets), np.tile(samples, (3, 1, 1)))


@pytest.mark.parametrize(
    ("rate_hz", "words", "rows"),
    [(1e6, [], 10000), (None, [], 50000), (1e5, ["--sample-rate-hz", 2e6], 20000)],
)
def test_a_duration_is_measured_at_the_rate_that_is_sent(chirpline, rate_hz, words, rows):
    source = recording(chirpline, wire.noise(1000), rate_hz=rate_hz)
    packets, _ = capture(chirpline, source, "raw", "--loop", "--duration-s", 0.01, *words)
    assert sum(map(len, packets)) == 4 * rows


def test_a_signal_ends_a_slow_loop(chirpline, listener):
    bound, address = listener
    source = recording(chirpline, wire.noise(100000), rate_hz=1e3)
    words = "--protocol", "dca1000", "--loop", "--frame-rows", 100000
    process = start(chirpline, source, address, *words)
    bound.recv(65536)
    process.send_signal(signal.SIGINT)
    assert finish(process)["rows"] >= 100000


def test_tcp_ends_when_the_peer_leaves(chirpline):
    samples = wire.noise(1000)
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        process = start(
            chirpline, recording(chirpline, samples), address, "--protocol=raw", "--loop"
        )
        with server.accept()[0] as peer:
            assert peer.recv(8000, socket.MSG_WAITALL) == samples.tobytes() * 2
    assert finish(process)["reader_left"]


def test_tcp_can_wait_for_its_reader(chirpline):
    samples, port = wire.noise(1000, 2), wire.free_port(socket.SOCK_STREAM)
    address = f"tcp://127.0.0.1:{port}?listen"
    process = start(chirpline, recording(chirpline, samples), address, "--protocol", "difi")
    wire.await_listener("tcp", port, process)
    with socket.create_connection(("127.0.0.1", port), 60) as peer, peer.makefile("rb") as stream:
        assert np.array_equal(wire.difi_samples(wire.split_difi(stream.read())), samples)
    assert not finish(process)["reader_left"]


def test_a_fifo_ends_when_it_is_closed(chirpline):
    samples = wire.noise(1000)
    os.mkfifo(chirpline.folder / "pipe")
    process = start(
        chirpline,
        recording(chirpline, samples),
        "pipe",
        "--protocol=raw",
        "--loop",
        "--send-threads=2",
    )
    with open(chirpline.folder / "pipe", "rb") as pipe:
        assert pipe.read(4000) == samples.tobytes()
    assert finish(process)["reader_left"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("out.pcap", "protocol is missing"),
        ("out.pcap --protocol difi --layout qqii", "belongs to the protocol dca1000"),
        ("out.pcap --protocol dca1000 --bits 8", "12, 14 or 16"),
        ("out.pcap --protocol dca1000 --chirps-per-group 2", "needs a radar"),
        ("out.pcap --protocol difi --packet-bytes 64", "expected 108 or more"),
        ("out.pcap --protocol difi --stream-id 4294967295", "pass the last ID"),
        ("out.pcap --protocol raw --format ci8", "--raw-format"),
        ("out.pcap --protocol raw --speed 2 --unpaced", "not both"),
        ("out.sigmf-meta --protocol raw", "packets cannot go"),
        ("127.0.0.1:4991 --protocol difi", "starts with udp://"),
        ("udp://127.0.0.1 --protocol difi", "no port"),
        ("missing/out.pcap --protocol difi", "folder does not exist"),
    ],
)
def test_refusals(chirpline, words, message):
    source = recording(chirpline, wire.noise(10, 2))
    assert message in chirpline.refuses("replay", source, *words.split())
    assert len(list(chirpline.folder.iterdir())) == 2
