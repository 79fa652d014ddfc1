"""The workload of `chirpline bench simulate` in CuPy, delivered into pinned host memory.

It times two versions: array operations, as most users would write it, and the same with the echoes
summed by one elementwise kernel. Both leave out motion during the echo's flight.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy as cp  # type: ignore[import-not-found]
import cupyx  # type: ignore[import-not-found]

CHANNELS, PULSES, SAMPLES, WAVEFORM, TARGETS = 16, 128, 9000, 1000, 64
WAVELENGTH_M, STEP_M, NEAR_M, PRF_HZ = 0.031228, 7.4948, 7500.0, 2000.0
RATE = 3.2e11 / 20e6**2  # cycles per sample squared
NOISE_COUNTS = 26.0

Array = Any

SUM_ECHOES = cp.ElementwiseKernel(
    "raw float64 starts, raw complex64 amplitudes",
    "complex64 echo",
    f"""
    const int line = i / {SAMPLES}, sample = i % {SAMPLES};
    echo = 0;
    for (int target = line * {TARGETS}; target < (line + 1) * {TARGETS}; target++) {{
        const double x = sample - starts[target] - {WAVEFORM / 2};
        if (x >= -{WAVEFORM / 2} && x < {WAVEFORM / 2}) {{
            const double turns = {RATE / 2} * x * x;
            float sine, cosine;
            sincospif(2 * (float)(turns - rint(turns)), &sine, &cosine);
            echo += amplitudes[target] * complex<float>(cosine, sine);
        }}
    }}
    """,
    "sum_echoes",
)


def geometry(frame: int) -> tuple[Array, Array]:
    """Each echo's first sample and amplitude, as [line][target]."""
    index = cp.arange(TARGETS, dtype=cp.float64)
    times = (frame * PULSES + cp.arange(PULSES))[:, None, None] / PRF_HZ
    x = (8000 + 920 * index) * cp.cos(cp.sin(index)) + 12 * cp.cos(3 * index) * times
    y = (8000 + 920 * index) * cp.sin(cp.sin(index)) + 9 * cp.sin(5 * index) * times
    elements = cp.arange(CHANNELS)[:, None] * WAVELENGTH_M / 2
    ranges = ((cp.hypot(x, y) + cp.hypot(x, y - elements)) / 2).reshape(-1, TARGETS)
    amplitudes = 1e11 / ranges**2 * cp.exp(-4j * cp.pi * ranges / WAVELENGTH_M)
    return (ranges - NEAR_M) / STEP_M, amplitudes.astype(cp.complex64)


def by_arrays(starts: Array, amplitudes: Array) -> Array:
    echoes = cp.zeros((len(starts), SAMPLES), cp.complex64)
    lines = cp.arange(len(starts))[:, None]
    for target in range(TARGETS):
        start = starts[:, target, None]
        samples = cp.ceil(start).astype(cp.int32) + cp.arange(WAVEFORM, dtype=cp.int32)
        chirp = cp.exp(1j * (cp.pi * RATE * (samples - start - WAVEFORM / 2) ** 2).astype("f"))
        echoes[lines, samples] += amplitudes[:, target, None] * chirp
    return echoes


def by_kernel(starts: Array, amplitudes: Array) -> Array:
    return SUM_ECHOES(starts, amplitudes, cp.empty((len(starts), SAMPLES), cp.complex64))


def frame_time_s(sum_echoes: Callable[[Array, Array], Array]) -> float:
    host = cupyx.empty_pinned((PULSES * CHANNELS, 2 * SAMPLES), cp.int16)
    random = cp.random.default_rng(1)
    times = []
    for frame in range(18):
        start = time.perf_counter()
        values = sum_echoes(*geometry(frame)).view(cp.float32)
        values += NOISE_COUNTS * random.standard_normal(values.shape, dtype=cp.float32)
        cp.clip(cp.rint(values), -32768, 32767).astype(cp.int16).get(out=host)
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


def main() -> None:
    starts, amplitudes = geometry(0)
    reference = by_kernel(starts, amplitudes)
    error = cp.linalg.norm(by_arrays(starts, amplitudes) - reference) / cp.linalg.norm(reference)
    print(f"The two versions differ by {float(error):.1e}")
    for name, sum_echoes in ("array operations", by_arrays), ("elementwise kernel", by_kernel):
        seconds = frame_time_s(sum_echoes)
        rate = 4 * PULSES * CHANNELS * SAMPLES / seconds
        print(f"{name}: {1e3 * seconds:.2f} ms a frame, {rate / 1e9:.2f} GB/s")


if __name__ == "__main__":
    main()
