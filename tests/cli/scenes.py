"""Closed-form echoes and their measurement, in double precision and independent of the product."""

import json
import math
from dataclasses import asdict, dataclass, replace

import numpy as np

C = 299_792_458.0
SINC_WIDTH = 0.88589


@dataclass(frozen=True)
class Radar:
    carrier_hz: float
    sample_rate_hz: float
    prf_hz: float
    chirp_rate_hz_per_s: float
    pulse_s: float
    near_range_m: float
    speed_m_per_s: float
    doppler_centroid_hz: float = 0.0
    stop_and_go: bool = False

    @property
    def wavelength(self):
        return C / self.carrier_hz

    @property
    def bandwidth(self):
        return abs(self.chirp_rate_hz_per_s) * self.pulse_s

    @property
    def squint(self):
        return self.angle(self.doppler_centroid_hz)

    def angle(self, doppler_hz):
        return np.arcsin(doppler_hz * self.wavelength / (2 * self.speed_m_per_s))

    def squinted(self, degrees):
        doppler = 2 * self.speed_m_per_s / self.wavelength * math.sin(math.radians(degrees))
        return replace(self, doppler_centroid_hz=doppler)

    def save(self, path, **changes):
        keys = {"waveform": "lfm", **asdict(self), **changes}
        path.write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
        return path

    def point(self, pulse, sample):
        """Closest approach (time, range) of the point whose echo starts there at beam centre."""
        slant = self.near_range_m + sample * C / (2 * self.sample_rate_hz)
        ahead = slant * math.sin(self.squint) / self.speed_m_per_s
        flight = 0 if self.stop_and_go else slant / C
        return pulse / self.prf_hz + flight + ahead, slant * math.cos(self.squint)


AIRBORNE = Radar(9.6e9, 120e6, 400, 50e12, 2e-6, 5000, 150)
SPACEBORNE = Radar(5.3e9, 32.317e6, 1256.98, -3e12, 10e-6, 850e3, 7062)


def history(radar, pulses, point):
    """The range of a point, and its Doppler frequency, for each pulse."""
    time_s, range_m = point
    sent = np.arange(pulses) / radar.prf_hz
    slant = np.zeros(pulses)
    for _ in range(1 if radar.stop_and_go else 4):
        ahead = radar.speed_m_per_s * (time_s - sent - slant / C)
        slant = np.hypot(range_m, ahead)
    return slant, 2 * radar.speed_m_per_s / radar.wavelength * ahead / slant


def point_echo(radar, shape, point, beam_hz):
    """The rows, first column and samples of a point's echo in a flat beam."""
    slant, doppler = history(radar, shape[0], point)
    rows = np.flatnonzero(np.abs(doppler - radar.doppler_centroid_hz) <= beam_hz / 2)
    slant = slant[rows, None]
    start = 2 * (slant - radar.near_range_m) / C * radar.sample_rate_hz
    first = max(int(start.min(initial=shape[1])), 0)
    end = min(int(start.max(initial=0) + radar.pulse_s * radar.sample_rate_hz) + 2, shape[1])
    t = (np.arange(first, end) - start) / radar.sample_rate_hz
    turns = radar.chirp_rate_hz_per_s / 2 * (t - radar.pulse_s / 2) ** 2
    turns -= (2 * slant / radar.wavelength) % 1
    return rows, first, np.exp(2j * np.pi * turns) * ((t >= 0) & (t < radar.pulse_s))


def echoes(radar, shape, points, beam_hz):
    raw = np.zeros(shape, np.complex64)
    for point in points:
        rows, first, samples = point_echo(radar, shape, point, beam_hz)
        raw[rows, first : first + samples.shape[1]] += samples
    return raw


def noise(shape, seed):
    pairs = np.random.default_rng(seed).standard_normal((*shape, 2), np.float32)
    return pairs.view(np.complex64)[..., 0] * np.float32(math.sqrt(0.5))


def leakage(radar, samples):
    """The transmitted pulse, at the start of every row."""
    t = np.arange(samples) / radar.sample_rate_hz
    phase = np.pi * radar.chirp_rate_hz_per_s * (t - radar.pulse_s / 2) ** 2
    return (np.exp(1j * phase) * (t < radar.pulse_s)).astype(np.complex64)


def clutter(radar, shape, seed):
    """Echoes of featureless ground: noise whose Doppler centroid scales with radio frequency."""
    doppler = np.fft.fftfreq(shape[0], 1 / radar.prf_hz)[:, None]
    radio = np.fft.fftfreq(shape[1], 1 / radar.sample_rate_hz)
    offset = (doppler - radar.doppler_centroid_hz * (1 + radio / radar.carrier_hz)) / radar.prf_hz
    pattern = np.sinc(1.6 * ((offset + 0.5) % 1 - 0.5)) ** 2
    spectrum = noise(shape, seed) * pattern * (np.abs(radio) < radar.bandwidth / 2)
    return np.fft.ifft2(spectrum, norm="ortho").astype(np.complex64)


def matched_filter(radar, raw, first_point, rows):
    """A column of pixels: the echoes correlated with each point's own, over the whole PRF.

    The points are a pulse apart, so one echo, moved along, serves them all.
    """
    time_s, range_m = first_point
    lead = len(raw)
    point = time_s + lead / radar.prf_hz, range_m
    lit, first, samples = point_echo(radar, (2 * lead, raw.shape[1]), point, radar.prf_hz)
    products = raw[:, first : first + samples.shape[1]] @ samples.conj().T
    products = np.pad(products, ((lead, lead + rows), (0, 0)))
    sums = products[np.arange(rows)[:, None] + lit, np.arange(len(lit))].sum(axis=1)
    return sums * np.exp(-4j * np.pi * range_m / radar.wavelength)


class Image:
    def __init__(self, path):
        self.pixels = np.load(path)
        self.meta = json.loads(path.with_name(path.name + ".json").read_text())

    def place(self, point):
        """Fractional row and column."""
        meta = self.meta
        return (
            (point[0] - meta["first_time_s"]) / meta["time_step_s"],
            (point[1] - meta["first_range_m"]) / meta["range_step_m"],
        )

    def point(self, row, column):
        meta = self.meta
        return (
            meta["first_time_s"] + row * meta["time_step_s"],
            meta["first_range_m"] + column * meta["range_step_m"],
        )

    @property
    def valid(self):
        top, bottom, left, right = self.meta["valid"]
        return slice(top, bottom), slice(left, right)


def focus(chirpline, raw, radar, *words, **changes):
    """Focuses an array with the command. `changes` replace keys of the radar file."""
    np.save(chirpline.folder / "raw.npy", raw)
    radar.save(chirpline.folder / "radar.yaml", **changes)
    result = chirpline.json("focus", "raw.npy", "--radar", "radar.yaml", "-o", "image.npy", *words)
    return Image(chirpline.folder / "image.npy"), result


def signal_to_error_db(value, reference):
    error = np.sum(np.abs(value - reference) ** 2, dtype=float)
    return 10 * np.log10(np.sum(np.abs(reference) ** 2, dtype=float) / max(error, 1e-300))


class Response:
    """The image about a point, interpolated with every spectral bin at its true frequency."""

    def __init__(self, image, radar, point, half=48):
        meta = image.meta
        row, column = (round(x) for x in image.place(point))
        chip = image.pixels[row - half : row + half, column - half : column + half]
        assert chip.shape == (2 * half, 2 * half), "the point is too near the edge"
        self.origin = image.point(row - half, column - half)
        self.spectrum = np.fft.fft2(chip.astype(complex)) / chip.size
        bins = np.fft.fftfreq(2 * half)
        self.hz = self.nearest(bins, radar.doppler_centroid_hz, meta["time_step_s"])
        centres = 2 * (np.cos(radar.angle(self.hz)) - 1) / radar.wavelength
        self.per_m = self.nearest(bins, centres[:, None], meta["range_step_m"])
        self.radar = radar
        self.steps = meta["time_step_s"], meta["range_step_m"]
        self.peak = point
        for size in 0.25 ** np.arange(1, 6):
            grid = np.arange(-4, 5) * size
            times = np.repeat(self.peak[0] + grid * self.steps[0], 9)
            ranges = np.tile(self.peak[1] + grid * self.steps[1], 9)
            best = np.argmax(np.abs(self.at(times, ranges)))
            self.peak = times[best], ranges[best]

    @staticmethod
    def nearest(cycles, centre, step):
        return centre + ((cycles - centre * step + 0.5) % 1 - 0.5) / step

    def at(self, times, ranges):
        across = np.atleast_1d(ranges) - self.origin[1]
        along = np.exp(2j * np.pi * np.outer(np.atleast_1d(times) - self.origin[0], self.hz))
        # Each row's range frequencies are evenly spaced from its lowest, so one matrix serves all.
        order = np.argsort(self.per_m, axis=1)
        rows = np.take_along_axis(self.spectrum, order, axis=1)
        lowest = self.per_m.min(axis=1)
        rising = np.arange(len(lowest)) / (len(lowest) * self.steps[1])
        lines = np.exp(2j * np.pi * np.outer(across, rising)) @ rows.T
        return np.sum(lines * along * np.exp(2j * np.pi * np.outer(across, lowest)), axis=1)

    def cut(self, angle, expected_m):
        """Half-power width in metres and PSLR in dB, along `angle` from broadside."""
        s = np.linspace(-7, 7, 701) * expected_m
        times = self.peak[0] + s * math.sin(angle) / self.radar.speed_m_per_s
        power = np.abs(self.at(times, self.peak[1] + s * math.cos(angle))) ** 2
        width, sidelobe = 0, 0
        for side in power[350:] / power[350], power[350::-1] / power[350]:
            null = 5 + np.argmax(np.diff(side[5:]) > 0)
            width += np.interp(0.5, side[null::-1], s[350 + null : 349 : -1])
            sidelobe = max(sidelobe, side[null:].max())
        return width, 10 * math.log10(sidelobe)

    def cuts(self, beam_hz):
        """Width over the unweighted theory's, and PSLR: along the line of sight, then across it."""
        radar = self.radar
        edges = radar.angle(radar.doppler_centroid_hz + np.array([-0.5, 0.5]) * beam_hz)
        along = SINC_WIDTH * C / (2 * radar.bandwidth)
        across = SINC_WIDTH * radar.wavelength / (2 * (edges[1] - edges[0]))
        cuts = self.cut(radar.squint, along), self.cut(radar.squint + math.pi / 2, across)
        return (cuts[0][0] / along, cuts[1][0] / across), (cuts[0][1], cuts[1][1])

    def errors(self, point):
        """The worst position error in cells, and the phase error at the true place in degrees."""
        cells = max(abs(self.peak[axis] - point[axis]) / self.steps[axis] for axis in (0, 1))
        turn = self.at(*point)[0] * np.exp(4j * np.pi * point[1] / self.radar.wavelength)
        return cells, abs(np.angle(turn, deg=True))
