"""Runs scenes through the command, and gives their echoes in closed form, in double precision."""

import json

import numpy as np
from scenes import C

BOLTZMANN = 1.380649e-23

STRIPMAP = {
    "carrier_hz": 9.6e9,
    "sample_rate_hz": 120e6,
    "prf_hz": 400,
    "chirp_rate_hz_per_s": 50e12,
    "pulse_s": 2e-6,
    "near_range_m": 5000,
    "speed_m_per_s": 150,
}
GROUND_BASED = {
    "carrier_hz": 3e9,
    "sample_rate_hz": 10e6,
    "prf_hz": 4000,
    "chirp_rate_hz_per_s": 1e12,
    "pulse_s": 6.4e-6,
    "near_range_m": 3000,
    "loops": 16,
}
FMCW = {
    "waveform": "fmcw",
    "start_hz": 77e9,
    "chirp_rate_hz_per_s": 30e12,
    "sample_rate_hz": 10e6,
    "chirp_period_s": 40e-6,
    "adc_start_s": 5e-6,
    "samples": 128,
    "loops": 8,
}


def unmodulated(**keys):
    """The ground-based radar, for a waveform that is not a chirp."""
    radar = {**GROUND_BASED, "chirp_rate_hz_per_s": None, **keys}
    return {key: value for key, value in radar.items() if value is not None}


def save(chirpline, scene):
    (chirpline.folder / "scene.yaml").write_text(json.dumps(scene))
    return "scene.yaml"


def simulate(chirpline, scene, *words, **options):
    """The echoes as [pulse][channel][sample], in counts if they are integers, and the summary."""
    words = ("simulate", save(chirpline, scene), "-o", "echo.npy", "--json", *words)
    result = json.loads(chirpline(*words, **options).stdout)
    echoes = np.load(chirpline.folder / "echo.npy")
    if echoes.dtype.kind == "i":
        echoes = echoes[..., 0] + 1j * echoes[..., 1]
    return echoes.reshape(result["pulses"], result["channels"], result["samples"]), result


def table(path):
    return np.atleast_1d(np.genfromtxt(path, delimiter=",", names=True))


def line(position, velocity=(0, 0, 0)):
    """A path: a function from times to positions."""
    return lambda t: np.array(position, float) + np.multiply.outer(t, velocity)


def distance(a, b):
    return np.linalg.norm(a - b, axis=-1)


def received_w(wavelength, out_m, back_m, rcs_m2=1, power_w=1):
    """The radar equation, for antennas without gain."""
    return power_w * wavelength**2 * rcs_m2 / ((4 * np.pi) ** 3 * out_m**2 * back_m**2)


def microvolts(power_w):
    return 1e6 * np.sqrt(50 * power_w)


def ranges(sent, target, transmitter, receiver, stop_and_go):
    """Out and back, taken when the pulse reaches the target."""
    time = sent
    for _ in range(1 if stop_and_go else 4):
        out, back = (distance(target(time), end(time)) for end in (transmitter, receiver))
        time = sent + (out + back) / (2 * C)
    return out, back


def chirp(radar):
    length = radar["pulse_s"]
    return lambda t: np.exp(1j * np.pi * radar["chirp_rate_hz_per_s"] * (t - length / 2) ** 2)


def chips(radar, values):
    values = np.asarray(values)
    return lambda t: values[(t / radar["pulse_s"] * len(values)).astype(int) % len(values)]


def pulsed(scene, target, transmitter=None, receiver=None, pulse=None):
    """One channel's echo of a target of 1 m², from 1 W and antennas without gain."""
    radar = scene["radar"]
    transmitter = transmitter or line([0, 0, 0], [radar.get("speed_m_per_s", 0), 0, 0])
    sent = np.arange(scene["pulses"]) / radar["prf_hz"]
    out, back = ranges(sent, target, transmitter, receiver or transmitter, radar.get("stop_and_go"))
    wavelength = C / radar["carrier_hz"]
    delay = (out + back - 2 * radar["near_range_m"]) / C
    t = np.arange(scene["samples"]) / radar["sample_rate_hz"] - delay[:, None]
    carrier = np.exp(-2j * np.pi * ((out + back) / wavelength % 1))
    factor = microvolts(received_w(wavelength, out, back)) * carrier
    return factor[:, None] * (pulse or chirp(radar))(t) * ((t >= 0) & (t < radar["pulse_s"]))


def ramp_times(radar):
    return radar["adc_start_s"] + np.arange(radar["samples"]) / radar["sample_rate_hz"]


def fmcw_wavelength(radar):
    return C / (radar["start_hz"] + radar["chirp_rate_hz_per_s"] * ramp_times(radar).mean())


def beat(radar, sent, target, transmitter, receiver):
    """The same for the FMCW ramps that start at the times `sent`."""
    out, back = ranges(sent, target, transmitter, receiver, radar.get("stop_and_go"))
    tau, slope = (out + back)[:, None] / C, radar["chirp_rate_hz_per_s"]
    turns = radar["start_hz"] * tau + slope * tau * ramp_times(radar) - slope * tau**2 / 2
    amplitude = microvolts(received_w(fmcw_wavelength(radar), out, back))
    return amplitude[:, None] * np.exp(2j * np.pi * turns)


def crowd(count, range_m):
    """People of every activity, in the middle of it at time 0, and one who leaves at 10 ms."""
    activities = "walk", "run", "sit", "fall", "wave"
    people = [
        {"activity": activities[i % 5], "position_m": [range_m + i / 4, i % 7 - 3, -1]}
        | {"heading_deg": 47 * i % 360, "start_s": -0.9, "style": i}
        for i in range(count - 1)
    ]
    return [*people, {"activity": "stand", "position_m": [range_m, 1, -1], "vanish_s": 0.01}]


CROWDED = {
    "FMCW": {
        "radar": {**FMCW, "frame_period_s": 0.02, "transmitters": 2, "receivers": 2},
        "frames": 2,
        "ramp_motion": "on",
        "people": crowd(20, 8),
        "targets": [{"position_m": [12, 3]}],
    },
    "coded transmitters": {
        "radar": {**FMCW, "transmitters": 2, "transmitter_codes": [1, 1, 1, -1]},
        "people": crowd(6, 8),
    },
    "steps": {
        "radar": {"waveform": "stepped", "start_hz": 2e9, "step_hz": 5e6, "samples": 64}
        | {"prf_hz": 500},
        "pulses": 12,
        "people": crowd(6, 8),
    },
    "bistatic chirps, with ground": {
        "radar": GROUND_BASED,
        "pulses": 48,
        "samples": 128,
        "receiver_platform": {"position_m": [0, 200, 0]},
        "people": crowd(6, 3300),
        "surfaces": [{"centre_m": [3400, 0], "size_m": 60, "sigma0_db": -40}],
    },
    "Barker code": {
        "radar": unmodulated(waveform="barker", code_length=13, pulse_s=6.5e-6),
        "pulses": 48,
        "samples": 128,
        "people": crowd(6, 3300),
    },
}
