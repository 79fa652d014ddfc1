"""Doubtful scenes get one warning with the numbers, sound ones none, and impossible ones exit 2."""

import resource

import pytest
from simulation import FMCW, GROUND_BASED, STRIPMAP, save, simulate

STANDING = {"radar": GROUND_BASED, "pulses": 16, "samples": 200}
BEAM = {"pattern": "flat", "azimuth_width_deg": 0.05}
STRIP = {"radar": STRIPMAP, "pulses": 4000, "samples": 300, "antenna": BEAM}


def point(x, y=0, **keys):
    return {"targets": [{"position_m": [x, y, 0], **keys}]}


def ground(x, y, size):
    return {"surfaces": [{"centre_m": [x, y, 0], "size_m": size, "spacing_m": 20}]}


DOUBTFUL = {
    "beyond": (
        STANDING | point(7000),
        ["target 0 is wholly outside", "7000.0 m", "3000.0 to 5038.6"],
    ),
    "cut": (STANDING | point(2900), ["partly outside", "samples -7 to 57 of 200"]),
    "beat": ({"radar": FMCW} | point(55), ["beyond the maximum range of 49.965 m", "55 m"]),
    "ground cut": (STANDING | ground(5000, 0, 400), ["surface 0 is partly outside"]),
    "ground beyond": (STANDING | ground(9000, 0, 400), ["surface 0 is wholly outside"]),
    "wrong side": (STRIP | point(100, -5030), ["target 0 is never in the beam"]),
    "not reached": (STRIP | point(1600, 5030), ["never in the beam"]),
    "dark ground": (STRIP | ground(100, -5030, 40), ["surface 0 is never in the beam"]),
    "fast": (
        STANDING | point(4000, velocity_m_per_s=[-120, 0, 0]),
        ["aliases in Doppler", "2401.7 Hz", "+- 2000 Hz"],
    ),
    "wide beam": (
        STRIP | point(700, 5030) | {"antenna": {**BEAM, "azimuth_width_deg": 2.6}},
        ["aliases in Doppler", "+- 200 Hz"],
    ),
    "late": (STANDING | point(4000, appear_s=1), ["does not exist during any pulse"]),
    "loud": (STANDING | point(4000) | {"adc": {"full_scale_uv": 5e-4}}, ["clips", "0.0009914 uV"]),
    "loud together": (
        STANDING | {"targets": point(4000)["targets"] * 2, "adc": {"full_scale_uv": 1.2e-3}},
        ["the echoes clip", "% of I and Q"],
    ),
    "loud noise": (
        STANDING | {"noise_figure_db": 3, "adc": {"bits": 8, "full_scale_uv": 1}},
        ["the noise clips"],
    ),
    "faint": (
        STANDING | point(4000) | {"adc": {"bits": 8, "full_scale_uv": 1}},
        ["under the quantisation step", "0.00781 uV"],
    ),
    "empty": (STANDING, ["the scene is empty"]),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_doubtful_scene(chirpline, name):
    scene, phrases = DOUBTFUL[name]
    (warning,) = simulate(chirpline, scene)[1]["warnings"]
    for phrase in phrases:
        assert phrase in warning


SOUND = {
    "briefly in a narrow beam": STRIP | point(1006.3, 5030),
    "squinted by many PRFs": STRIP | point(1000, 4935) | {"antenna": {**BEAM, "azimuth_deg": 79}},
    "ground much wider than the beam": STANDING
    | ground(4000, 130, [400, 3000])
    | {"antenna": BEAM},
    "carried by noise": STANDING | point(4000) | {"noise_figure_db": 3, "adc": {"bits": 8}},
    "a near miss": {"radar": FMCW, "frames": 40} | point(0.05, 0.005, velocity_m_per_s=[-9, 0, 0]),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_scene(chirpline, name):
    assert simulate(chirpline, SOUND[name])[1]["warnings"] == []


def test_many_doubtful_targets_share_a_warning(chirpline):
    targets = [{"position_m": [9000 + i % 50, 0, 0]} for i in range(100_000)]
    targets[0] = {"position_m": [4000, 0, 0]}
    scene = STANDING | {"pulses": 2, "targets": targets}
    (warning,) = simulate(chirpline, scene, "--no-truth")[1]["warnings"]
    assert warning.startswith("target 1 ")
    assert "99998 more targets" in warning


TURNING = [{"time_s": t, "position_m": p} for t, p in enumerate([[9, 9], [0, 2], [0, -3], [9, 9]])]
CIRCLE = {"position_m": [100, 0, 0], "circle_centre_m": [0, 0, 0]}
IMPOSSIBLE = {
    "on the radar": STANDING | point(0.05),
    "flown through": STRIP | point(777.7, 0.02),
    "between waypoints": {"radar": FMCW, "duration_s": 3, "targets": [{"waypoints": TURNING}]},
    "on the circle": STRIP | point(-60, 80) | {"platform": CIRCLE},
    "at the receiver": STANDING | point(4000) | {"receiver_platform": {"position_m": [4000, 0, 0]}},
    "in the end": STANDING | point(4000, velocity_m_per_s=[-1, 0, 0]) | {"pulses": "endless"},
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_a_target_that_meets_the_radar(chirpline, tmp_path, name):
    def limit():
        """So that an endless scene which is not refused cannot fill the disk."""
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))

    words = "simulate", save(chirpline, IMPOSSIBLE[name]), "-o", "echo.sigmf-meta"
    message = chirpline(*words, code=2, preexec_fn=limit).stderr
    assert "scene.yaml: target 0 comes within" in message
    assert [path.name for path in tmp_path.iterdir()] == ["scene.yaml"]


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["-o", "echo.png"], ".sigmf-meta or .npy"),
        (["-o", "nowhere/echo.npy"], "folder does not exist"),
        (["-o", "echo.npy", "--pulses", "endless"], "cannot hold an endless stream"),
        (["-o", "echo.npy", "--truth", "./scene.yaml"], "would replace"),
        (["-o", "echo.npy", "--truth", "t.csv", "--no-truth"], "not both"),
        (["-o", "-", "--truth", "-"], "expected a file's name"),
    ],
)
def test_bad_outputs(chirpline, tmp_path, words, phrase):
    assert phrase in chirpline.refuses("simulate", save(chirpline, STANDING | point(4000)), *words)
    assert [path.name for path in tmp_path.iterdir()] == ["scene.yaml"]
