"""The receiver on loopback sockets and pipes. A signal, not a wait, ends most of these streams."""

import contextlib
import os
import signal
import socket
from pathlib import Path

import numpy as np
import packets
import pytest
from numpy.testing import assert_array_equal
from receiving import OUTPUT, finished, free_port, noise, socket_row, started, stored, wait_until

SAMPLES = noise(4000)
BOTH = np.stack([SAMPLES, noise(4000, seed=1)], 1)
PATIENT = "--idle-timeout", 0, "--buffer", "1M"
UDP_SEGMENT = 103


@contextlib.contextmanager
def listening(chirpline, protocol, *words, host="127.0.0.1"):
    port, six = free_port(), ":" in host
    address = f"udp://[{host}]:{port}" if six else f"udp://{host}:{port}"
    with (
        started(chirpline, "record", address, "--protocol", protocol, *OUTPUT, *words) as process,
        socket.socket(socket.AF_INET6 if six else socket.AF_INET, socket.SOCK_DGRAM) as sender,
    ):
        wait_until(process, lambda: socket_row("udp6" if six else "udp", port))
        sender.connect((host, port))
        assert b"listening on" in process.stderr.readline()
        yield process, sender


def interrupted(chirpline, process):
    process.send_signal(signal.SIGINT)
    return stored(chirpline, finished(process))


def wait_until_read(process, sender):
    port = sender.getpeername()[1]
    wait_until(process, lambda: socket_row("udp", port)[4].endswith(":00000000"))


def two_streams():
    pairs = zip(*(packets.difi(BOTH[:, n], 100, n) for n in (0, 1)), strict=True)
    return [packet for pair in pairs for packet in pair]


def test_difi_shows_its_own_shape(chirpline):
    sent = two_streams()[7::-1] + two_streams()[8:]
    sent[50:50] = packets.difi_context(0), packets.difi_context(1), b"junk"
    with listening(chirpline, "difi", *PATIENT) as (process, sender):
        for packet in sent:
            sender.send(packet)
        result = interrupted(chirpline, process)
    assert_array_equal(result["values"], BOTH)
    assert (result["sample_rate_hz"], result["malformed_packets"]) == (1e6, 1)
    assert result["stop_reason"] == "stopped"


def test_a_pipeline_takes_one_stream_unless_told(chirpline):
    port = free_port()
    source = f"{{type: receive, input: 'udp://127.0.0.1:{port}', protocol: difi, idle_timeout: 0}}"
    text = f"stages: {{a: {source}, b: {{type: record, output: run.sigmf-meta}}}}"
    (chirpline.folder / "p.yaml").write_text(text)
    with (
        socket.socket(type=socket.SOCK_DGRAM) as sender,
        started(chirpline, "run", "p.yaml", "--json") as process,
    ):
        wait_until(process, lambda: socket_row("udp", port))
        chirpline("run", "p.yaml", "--check")  # which would fail if it bound the port
        assert "another program has that port" in chirpline.refuses("run", "p.yaml")
        for packet in [*two_streams(), packets.difi_context()]:
            sender.sendto(packet, ("127.0.0.1", port))
        result = interrupted(chirpline, process)
    assert_array_equal(result["values"][:, 0], SAMPLES)
    assert result["meta"]["global"]["core:sample_rate"] == 1e6
    assert "40 packets of streams that have no channel (ID 1)" in result["warned"]


def test_merged_datagrams_go_round_the_ring(chirpline):
    samples = noise(400 * 2240 + 100)
    sent = packets.dca1000(samples.tobytes(), 8960)
    with listening(chirpline, "dca1000", "--layout", "iq", *PATIENT) as (process, sender):
        sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 8970)
        while sent:
            count = 1 + len(sent) % 7
            sender.send(b"".join(sent[:count]))
            sent = sent[count:]
            wait_until_read(process, sender)
        result = interrupted(chirpline, process)
    assert_array_equal(result["values"][:, 0], samples)


def test_raw_counts_what_the_kernel_dropped(chirpline):
    size, count = 15000, 1
    with listening(chirpline, "raw", *PATIENT) as (process, sender):
        port = sender.getpeername()[1]
        sender.send(np.full((size, 2), count, "<i2"))
        wait_until_read(process, sender)
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        while int(socket_row("udp", port)[-1]) < 3 and count < 5000:
            sender.send(np.full((size, 2), count := count + 1, "<i2"))
        process.send_signal(signal.SIGCONT)
        wait_until_read(process, sender)
        sender.send(np.full((size, 2), count + 1, "<i2"))
        result = interrupted(chirpline, process)
    assert result["values"][::size, 0, 0].tolist() == [*range(1, count - 2), 0, 0, 0, count + 1]
    assert (result["lost_packets"], result["socket_drops"]) == (3, 3)


def test_a_hole_is_not_waited_for_long(chirpline):
    sent = packets.dca1000(SAMPLES.tobytes(), 400)
    words = "--layout", "iq", "--reorder-s", 0.05, "--frames", 3, "--frame-rows", 1000
    with listening(chirpline, "dca1000", *words, *PATIENT) as (process, sender):
        for packet in sent[:15] + sent[16:]:
            sender.send(packet)
        result = stored(chirpline, finished(process))
    assert_array_equal(result["values"][1600:, 0], SAMPLES[1600:3000])


def test_ipv6(chirpline):
    try:
        with socket.socket(socket.AF_INET6) as probe:
            probe.bind(("::1", 0))
    except OSError:
        pytest.skip("this machine has no IPv6")
    with listening(chirpline, "raw", *PATIENT, host="::1") as (process, sender):
        sender.send(SAMPLES.tobytes())
        assert_array_equal(interrupted(chirpline, process)["values"][:, 0], SAMPLES)


@pytest.mark.parametrize("protocol", ["dca1000", "difi"])
def test_silence_has_a_reason(chirpline, protocol):
    words = "record", f"udp://127.0.0.1:{free_port()}", "--protocol", protocol, *OUTPUT
    assert "no data came for 0.05 s" in chirpline(*words, "--idle-timeout", 0.05, code=1).stderr


def test_the_wrong_protocol_does_not_keep_it_listening(chirpline):
    packet = packets.difi(SAMPLES, 100)[0]
    with listening(chirpline, "dca1000", "--idle-timeout", 1) as (process, sender):

        def has_left():
            with contextlib.suppress(ConnectionRefusedError):
                sender.send(packet)
            return not socket_row("udp", sender.getpeername()[1])

        wait_until(process, has_left)
        assert "they look like difi" in finished(process, code=1)


def test_multicast(chirpline):
    group = "239.255.77.1", free_port()
    words = "record", "udp://{}:{}?interface=lo".format(*group), "--protocol", "raw", *OUTPUT
    with started(chirpline, *words, *PATIENT) as process:
        wait_until(process, lambda: "014DFFEF" in Path("/proc/net/igmp").read_text())
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, b"\x7f\0\0\1")
            sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
            sender.sendto(SAMPLES.tobytes(), group)
        assert_array_equal(interrupted(chirpline, process)["values"][:, 0], SAMPLES)


@pytest.mark.parametrize("role", ["listen", "connect"])
def test_tcp_cuts_packets_anywhere(chirpline, role):
    stream = b"".join([packets.difi_context(), *two_streams()])
    port = free_port(socket.SOCK_STREAM)
    words = "record", f"tcp://127.0.0.1:{port}?{role}", "--protocol", "difi", *OUTPUT, *PATIENT
    with started(chirpline, *words) as process:
        if role == "listen":
            wait_until(process, lambda: socket_row("tcp", port))
            peer = socket.create_connection(("127.0.0.1", port))
        else:
            with socket.create_server(("127.0.0.1", port)) as server:
                server.settimeout(120)
                peer = server.accept()[0]
        with peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for start in range(0, len(stream), 333):
                peer.sendall(stream[start : start + 333])
        result = stored(chirpline, finished(process))
    assert_array_equal(result["values"], BOTH)
    assert result["stop_reason"] == "end of input"


@pytest.mark.parametrize("source", ["-", "fifo"])
def test_a_capture_through_a_pipe(chirpline, source):
    capture = packets.pcapng(packets.on_port([*two_streams(), packets.difi_context()], 4991))
    os.mkfifo(chirpline.folder / "fifo")
    with started(chirpline, "record", source, "--protocol", "difi", *OUTPUT, *PATIENT) as process:
        if source == "-":
            process.stdin.write(capture)
        else:
            (chirpline.folder / "fifo").write_bytes(capture)
        assert_array_equal(stored(chirpline, finished(process))["values"], BOTH)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("udp://127.0.0.1", "found no port"),
        ("udp://127.0.0.1:70000", "from 1 to 65535"),
        ("udp://::1:4991", "needs brackets"),
        ("tcp://127.0.0.1:1?listn", "expected ?listen or ?connect"),
        ("http://127.0.0.1:1", "expected udp://HOST:PORT"),
        ("absent.pcap", "No such file"),
    ],
)
def test_bad_addresses(chirpline, address, message):
    assert message in chirpline.refuses("record", address, "--protocol", "raw", *OUTPUT)
