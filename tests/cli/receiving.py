"""Runs chirpline record on packets, and gives back what it stored."""

import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path

import numpy as np

OUTPUT = "-o", "run.sigmf-meta", "--json"


def noise(count, bits=16, seed=0):
    """[sample][I, Q], over the whole range of that many bits."""
    half = 1 << bits - 1
    return np.random.default_rng(seed).integers(-half, half, (count, 2)).astype("<i2")


def stored(chirpline, result):
    """Adds the recording's `values`, as [sample][channel][I, Q], and its `meta` to a result."""
    meta = json.loads((chirpline.folder / "run.sigmf-meta").read_text())
    kind = {"ci16_le": "<i2", "cf32_le": "<f4"}[meta["global"]["core:datatype"]]
    values = np.fromfile(chirpline.folder / "run.sigmf-data", kind)
    values = values.reshape(-1, meta["global"].get("core:num_channels", 1), 2)
    return result | {"values": values, "meta": meta, "warned": " ".join(result["warnings"])}


def record(chirpline, source, protocol, *words):
    """`source` is a path, or the bytes of a file."""
    if isinstance(source, bytes):
        (chirpline.folder / "input").write_bytes(source)
        source = "input"
    done = chirpline("record", source, "--protocol", protocol, *OUTPUT, *words)
    return stored(chirpline, json.loads(done.stdout))


def free_port(kind=socket.SOCK_DGRAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def socket_row(table, port):
    """The kernel's line for a bound socket, or None."""
    rows = map(str.split, Path("/proc/net", table).read_text().splitlines())
    return next((row for row in rows if row[1].endswith(f":{port:04X}")), None)


def wait_until(process, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert process.poll() is None or condition(), process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)


@contextlib.contextmanager
def started(chirpline, *words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [chirpline.path, *map(str, words)]
    with subprocess.Popen(words, cwd=chirpline.folder, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process, code=0):
    """The JSON result, or the message of a failure."""
    output, errors = process.communicate(timeout=120)
    assert process.returncode == code, errors
    return errors.decode() if code else json.loads(output)
