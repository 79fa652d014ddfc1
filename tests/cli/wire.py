"""Decoders for what Chirpline sends, written from the formats' descriptions alone."""

import json
import socket
import struct
import time
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np


def write_recording(path, samples, rate_hz=1e6, **capture):
    """Writes [sample][channel][I, Q] as SigMF, and returns the path."""
    kinds = {"int8": "ci8", "int16": "ci16_le", "float32": "cf32_le"}
    facts = {
        "core:datatype": kinds[samples.dtype.name],
        "core:version": "1.2.0",
        "core:num_channels": samples.shape[1],
    }
    if rate_hz:
        facts["core:sample_rate"] = rate_hz
    captures = [{"core:sample_start": 0} | {f"core:{key}": capture[key] for key in capture}]
    path.write_text(json.dumps({"global": facts, "captures": captures, "annotations": []}))
    samples.tofile(path.with_suffix(".sigmf-data"))
    return path


def noise(count, channels=1, bits=16):
    """Integers that reach both limits of `bits`."""
    half = 1 << (bits - 1)
    samples = np.random.default_rng(count).integers(-half, half, (count, channels, 2), np.int16)
    samples[0, 0] = -half, half - 1
    return samples


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def await_listener(scheme, port, process):
    """Returns once `process` has bound that port of 127.0.0.1."""
    for _ in range(12000):
        assert process.poll() is None
        if f": 0100007F:{port:04X} 00000000:0000" in Path("/proc/net", scheme).read_text():
            return
        time.sleep(0.005)
    raise TimeoutError


@dataclass
class Datagram:
    time_us: int
    port: int
    payload: bytes


def datagram(time_us, frame):
    assert frame[12:14] == b"\x08\x00"
    assert frame[14] == 0x45
    assert frame[23] == 17
    assert sum(struct.unpack(">10H", frame[14:34])) % 0xFFFF == 0, "the IP checksum"
    assert struct.unpack_from(">H", frame, 16)[0] == len(frame) - 14
    port, length = struct.unpack_from(">HH", frame, 36)
    assert length == len(frame) - 34
    return Datagram(time_us, port, frame[42:])


def read_capture(path):
    data, found = path.read_bytes(), []
    if data[:4] == bytes.fromhex("d4c3b2a1"):
        at = 24
        while at < len(data):
            seconds, us, size, _ = struct.unpack_from("<4I", data, at)
            found.append(datagram(seconds * 10**6 + us, data[at + 16 : at + 16 + size]))
            at += 16 + size
        return found
    assert data[:4] == bytes.fromhex("0a0d0d0a")
    at = 0
    while at < len(data):
        kind, length = struct.unpack_from("<2I", data, at)
        assert length % 4 == 0
        assert struct.unpack_from("<I", data, at + length - 4)[0] == length
        if kind == 6:
            high, low, size = struct.unpack_from("<3I", data, at + 12)
            found.append(datagram(high << 32 | low, data[at + 28 : at + 28 + size]))
        at += length
    return found


def payloads(path):
    return [each.payload for each in read_capture(path)]


def dca1000_words(packets):
    """Checks that nothing is missing, and returns the unsigned words."""
    data = b""
    for number, packet in enumerate(packets, 1):
        assert int.from_bytes(packet[:4], "little") == number
        assert int.from_bytes(packet[4:10], "little") == len(data)
        data += packet[10:]
    return np.frombuffer(data, "<u2")


def dca1000_samples(packets, layout, bits=16):
    """[sample][I, Q], in the order of the wire."""
    words = dca1000_words(packets).astype(int)
    if layout == "offset4":
        return words.reshape(-1, 2) - 32768
    assert words.max() < 1 << bits
    words -= (words >> (bits - 1)) << bits
    group = {"iq": 1, "iiqq": 2, "qqii": 2, "lanes4": 4}[layout]
    pairs = words.reshape(-1, 2, group).transpose(0, 2, 1).reshape(-1, 2)
    return pairs[:, ::-1] if layout == "qqii" else pairs


class Difi:
    """One packet."""

    def __init__(self, packet):
        self.words = np.frombuffer(packet, ">u4").tolist()
        head, self.stream, oui, self.classes, seconds = self.words[:5]
        assert head & 0xFFFF == len(self.words)
        assert oui & 0x7FFFFFF == 0x6A621E
        self.is_data, self.count, self.pad_bits = head >> 28 == 1, head >> 16 & 15, oui >> 27
        assert self.pair(5) < 10**12
        self.time_s = seconds + Fraction(self.pair(5), 10**12)
        self.payload = packet[28:]

    def pair(self, word):
        return self.words[word] << 32 | self.words[word + 1]

    def samples(self, bits):
        stream = np.unpackbits(np.frombuffer(self.payload, np.uint8))
        digits = stream[: len(stream) - self.pad_bits].reshape(-1, 2, bits).astype(int)
        weights = 1 << np.arange(bits)[::-1]
        weights[0] *= -1
        return digits @ weights


def split_difi(data):
    """The packets of a byte stream."""
    packets, at = [], 0
    while at < len(data):
        size = 4 * struct.unpack_from(">H", data, at + 2)[0]
        packets.append(data[at : at + size])
        at += size
    return packets


def difi_samples(packets):
    """Checks each stream's counts and times, and returns [sample][channel][I, Q]."""
    parsed, channels = [Difi(packet) for packet in packets], []
    for stream in sorted({packet.stream for packet in parsed}):
        context, *rest = (packet for packet in parsed if packet.stream == stream)
        assert not context.is_data
        assert context.time_s == parsed[0].time_s
        bits, rate_hz = (context.words[25] & 63) + 1, Fraction(context.pair(19), 1 << 20)
        parts, count = [], 0
        for number, packet in enumerate(packet for packet in rest if packet.is_data):
            assert packet.count == number % 16
            assert abs(packet.time_s - context.time_s - count / rate_hz) <= 1e-12
            parts.append(packet.samples(bits))
            count += len(parts[-1])
        channels.append(np.concatenate(parts))
    return np.stack(channels, axis=1)
