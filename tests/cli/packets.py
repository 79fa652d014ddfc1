"""Packets and captures, made and read from their specifications without the product's code."""

import struct

import numpy as np

PICOSECONDS = 10**12
EPOCH = 1_700_000_000


def dca1000(payload, size=1456, sequence=1, count=0):
    return [
        struct.pack("<I", (sequence + index) % 2**32)
        + ((count + start) % 2**48).to_bytes(6, "little")
        + payload[start : start + size]
        for index, start in enumerate(range(0, len(payload), size))
    ]


def pack_bits(samples, bits):
    values = np.asarray(samples, np.int64).reshape(-1, 1)
    return np.packbits((values >> np.arange(bits - 1, -1, -1)) & 1).tobytes()


def vita(kind, stream, count, picoseconds, body, pad_bits=0, classed=True, trailer=False):
    body += b"\0" * (-len(body) % 4) + b"\xff" * 4 * trailer
    rest = struct.pack(">I", stream)
    if classed:
        rest += struct.pack(">II", pad_bits << 27 | 0x6A621E, kind == 4)
    rest += struct.pack(">IQ", *divmod(EPOCH * PICOSECONDS + picoseconds, PICOSECONDS)) + body
    flags = kind << 28 | classed << 27 | trailer << 26 | 0xE << 20 | count % 16 << 16
    return struct.pack(">I", flags | len(rest) // 4 + 1) + rest


def difi_context(stream=0, bits=16, rate=10**6, frequency=2 * 10**9):
    form = 0xA0000000 | (bits - 1) << 6 | bits - 1
    fields = 0xFBB98000, 100, 0, 0, frequency << 20, 0, 0, 0, rate << 20, 0, 0, 0, form, 0
    return vita(4, stream, 0, 0, struct.pack(">IIqqqqIIqqIIII", *fields))


def difi(samples, size, stream=0, bits=16, rate=10**6, first=0, **variant):
    """`samples` is [sample][I, Q], and `first` the number of the first of them."""
    packets = []
    for index, start in enumerate(range(0, len(samples), size)):
        part = samples[start : start + size]
        time = (first + start) * PICOSECONDS // rate
        pad_bits = -part.size * bits % 32
        packets.append(vita(1, stream, index, time, pack_bits(part, bits), pad_bits, **variant))
    return packets


def ip_packets(payload, port, version=4, mtu=65000, identity=0):
    """One datagram's fragments. Checksums are left out, as network cards leave them."""
    whole = struct.pack(">4H", 1024, port, 8 + len(payload), 0) + payload
    packets = []
    for start in range(0, len(whole), mtu):
        part, more = whole[start : start + mtu], start + mtu < len(whole)
        if version == 4:
            fields = 0x45, 0, 20 + len(part), identity, more << 13 | start // 8, 64, 17, 0
            packets.append(struct.pack(">BBHHHBBH", *fields) + b"\x7f\0\0\1" * 2 + part)
            continue
        split = len(whole) > mtu
        part = struct.pack(">BxHI", 17, start | more, identity) * split + part
        header = struct.pack(">IHBB", 6 << 28, len(part), 44 if split else 17, 64)
        packets.append(header + (b"\0" * 15 + b"\1") * 2 + part)
    return packets


def ether_type(packet):
    return b"\x08\x00" if packet[0] >> 4 == 4 else b"\x86\xdd"


LINKS = {
    "ethernet": (1, lambda ip: b"\0" * 12 + ether_type(ip) + ip + b"\0" * 4),
    "vlan": (1, lambda ip: b"\0" * 12 + b"\x88\xa8\0\1\x81\0\0\2" + ether_type(ip) + ip),
    "loopback": (0, lambda ip: b"\2\0\0\0" + ip),
    "raw": (101, lambda ip: ip),
    "sll": (113, lambda ip: b"\0" * 14 + ether_type(ip) + ip),
    "sll2": (276, lambda ip: ether_type(ip) + b"\0" * 18 + ip),
}


def on_port(payloads, port, **how):
    return [
        packet
        for index, payload in enumerate(payloads)
        for packet in ip_packets(payload, port, identity=index, **how)
    ]


def pcap(packets, link="ethernet", order="<", per_second=10**6, snapshot=65535, step_s=1e-5):
    number, wrap = LINKS[link]
    magic = 0xA1B2C3D4 if per_second == 10**6 else 0xA1B23C4D
    parts = [struct.pack(order + "IHHIIII", magic, 2, 4, 0, 0, snapshot, number)]
    for index, frame in enumerate(map(wrap, packets)):
        time = divmod(EPOCH * per_second + round(index * step_s * per_second), per_second)
        kept = frame[:snapshot]
        parts.append(struct.pack(order + "4I", *time, len(kept), len(frame)) + kept)
    return b"".join(parts)


def pcapng(packets, link="ethernet", order="<", simple=False, step_s=1e-5):
    def block(kind, body):
        body += b"\0" * (-len(body) % 4)
        length = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + length + body + length

    number, wrap = LINKS[link]
    interface = block(1, struct.pack(order + "HHIHHB3xI", number, 0, 0, 9, 1, 9, 0))
    unused = block(1, struct.pack(order + "HHI", 147, 0, 0))
    parts = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))]
    parts += [interface if simple else unused + interface, block(4, b"\0" * 40)]
    for index, frame in enumerate(map(wrap, packets)):
        time = divmod(EPOCH * 10**9 + round(index * step_s * 1e9), 2**32)
        fields = [len(frame)] if simple else [1, *time, len(frame), len(frame)]
        head = struct.pack(f"{order}{len(fields)}I", *fields)
        parts.append(block(3 if simple else 6, head + frame))
    return b"".join(parts)


def read_pcap(path, port):
    """The UDP payloads of a little-endian capture of Ethernet and plain IPv4."""
    data, at, payloads = path.read_bytes(), 24, []
    while at < len(data):
        frame = data[at + 16 : at + 16 + struct.unpack_from("<I", data, at + 8)[0]]
        at += 16 + len(frame)
        to, length = struct.unpack_from(">HH", frame, 36)
        if to == port:
            payloads.append(frame[42 : 34 + length])
    return payloads
