"""chirpline quality, against closed forms."""

import numpy as np
import pytest
from images import noise, save_image
from scipy.optimize import brentq

LIGHT = 299792458.0
WAVELENGTH, SPEED, PRF, RANGE_STEP = 0.03, 150.0, 400.0, 0.5
PHASE_DEG = 130.0


def hann(x):
    return np.sinc(x) + (np.sinc(x - 1) + np.sinc(x + 1)) / 2


def theory(lobe):
    """The half-power width of lobe(x), and its PSLR and ISLR within ten widths."""
    width = 2 * brentq(lambda x: lobe(x) ** 2 - 0.5, 0, 1)
    power = lobe((np.arange(100_000) + 0.5) * width / 10_000) ** 2
    null = np.argmax(np.diff(power) > 0)
    ratios = power[null:].max(), power[null:].sum() / power[:null].sum()
    return width, *(10 * np.log10(ratios))


THEORY = {lobe: theory(lobe) for lobe in (np.sinc, hann)}


def point(shape, at, widths, lobe=np.sinc, centres=(0, 0), skews=(0, 0)):
    """A response with those widths in rows and columns, along axes with those skews."""
    row, column = np.arange(shape[0])[:, None] - at[0], np.arange(shape[1]) - at[1]
    scale = THEORY[lobe][0] / (1 - skews[0] * skews[1])
    azimuth = lobe(scale * (row - skews[1] * column) / widths[0])
    across = lobe(scale * (column - skews[0] * row) / widths[1])
    cycles = centres[0] * row + centres[1] * column + PHASE_DEG / 360
    return azimuth * across * np.exp(2j * np.pi * cycles)


def sidecar(squint_deg=0.0):
    return {
        "first_time_s": -2.0,
        "time_step_s": 1 / PRF,
        "first_range_m": 5000.0,
        "range_step_m": RANGE_STEP,
        "doppler_centroid_hz": 2 * SPEED * np.sin(np.radians(squint_deg)) / WAVELENGTH,
        "radar": {"carrier_hz": LIGHT / WAVELENGTH, "speed_m_per_s": SPEED},
    }


def range_centre(sine):
    """In cycles per column."""
    return 2 * (np.sqrt(1 - sine**2) - 1) / WAVELENGTH * RANGE_STEP


@pytest.fixture
def quality(chirpline, tmp_path):
    def measure(samples, *flags, **keys):
        return chirpline.json("quality", save_image(tmp_path / "a.npy", samples, **keys), *flags)

    return measure


def place(found):
    return found["row"], found["column"]


def check(found, at, widths, lobe=np.sinc, phase_deg=PHASE_DEG, clipped=False):
    assert place(found) == pytest.approx(at, abs=0.01)
    assert found["amplitude"] == pytest.approx(1, rel=0.005)
    if phase_deg is not None:
        assert found["phase_deg"] == pytest.approx(phase_deg, abs=1)
    _, pslr_db, islr_db = THEORY[lobe]
    for cut, width in zip((found["azimuth"], found["range"]), widths, strict=True):
        assert cut["width_cells"] == pytest.approx(width, rel=0.005)
        assert cut["pslr_db"] == pytest.approx(pslr_db, abs=0.1)
        assert cut["clipped"] == clipped
        assert clipped or cut["islr_db"] == pytest.approx(islr_db, abs=0.1)


@pytest.mark.parametrize("at", [(150.0, 140.0), (150.5, 140.5), (149.27, 140.83)])
@pytest.mark.parametrize("widths", [(0.9, 0.9), (1.1, 2.5), (9.0, 1.0)])
@pytest.mark.parametrize("keys", [{}, sidecar()], ids=["alone", "sidecar"])
def test_sinc(quality, at, widths, keys):
    check(quality(point((300, 281), at, widths), **keys)["points"][0], at, widths)


@pytest.mark.parametrize(
    ("lobe", "widths"), [(hann, (1.5, 1.9)), (hann, (30, 2)), (np.sinc, (1.2, 45))]
)
def test_windowed_and_wide_lobes_off_baseband(quality, lobe, widths):
    shape = [int(24 * max(width, 10)) for width in widths]
    at = (shape[0] / 2 + 0.37, shape[1] / 2 - 0.21)
    found = quality(point(shape, at, widths, lobe, centres=(0.41, -0.33)))
    check(found["points"][0], at, widths, lobe)


@pytest.mark.parametrize(
    ("at", "widths"),
    [((8.3, 110.6), (1.1, 1.2)), ((111.4, 9.7), (2.0, 3.0)), ((30.4, 95.2), (20, 12))],
)
def test_near_a_corner(quality, at, widths):
    found = quality(point((120, 120), at, widths, centres=(0.2, 0)))
    check(found["points"][0], at, widths, clipped=True)


@pytest.mark.parametrize("squint_deg", [2, -12, 30])
@pytest.mark.parametrize("band_set_by", ["processor", "beam"])
@pytest.mark.parametrize("with_sidecar", [True, False])
def test_squint(quality, squint_deg, band_set_by, with_sidecar):
    keys, angle = sidecar(squint_deg), np.radians(squint_deg)
    aspect = RANGE_STEP * PRF / SPEED
    skews = (-np.tan(angle) / aspect if band_set_by == "beam" else 0, np.tan(angle) * aspect)
    centres = (keys["doppler_centroid_hz"] / PRF, range_centre(np.sin(angle)))
    at, widths = (140.31, 150.58), (1.7, 1.3)
    image = point((290, 300), at, widths, centres=centres, skews=skews)
    found = quality(image, **(keys if with_sidecar else {}))["points"][0]
    check(found, at, widths, phase_deg=PHASE_DEG if with_sidecar else None)
    assert (found["azimuth"]["skew"], found["range"]["skew"]) == pytest.approx(skews, abs=0.02)
    if with_sidecar:
        assert found["range"]["resolution_m"] == pytest.approx(
            1.3 * RANGE_STEP / np.cos(angle), rel=0.005
        )


@pytest.mark.parametrize("with_sidecar", [True, False])
def test_a_long_lobe_along_a_tilted_axis(quality, with_sidecar):
    keys, angle = sidecar(-22), np.radians(-22)
    centres = (keys["doppler_centroid_hz"] / PRF, range_centre(np.sin(angle)))
    skews, at, widths = (0, np.tan(angle) * RANGE_STEP * PRF / SPEED), (150.7, 160.2), (3, 10)
    image = point((300, 320), at, widths, hann, centres, skews)
    found = quality(image, **(keys if with_sidecar else {}))["points"][0]
    check(found, at, widths, hann, PHASE_DEG if with_sidecar else None)


def test_a_wide_beam_curves_the_range_band(quality):
    """Range centres span 0.3 cycles over the Doppler band, far more than the gap between bands."""
    keys, at = sidecar(), (130.4, 140.45)
    keys["time_step_s"] = 1 / 3000
    doppler_hz = np.linspace(-1350, 1350, 1001)
    row, column = np.arange(260) - at[0], np.arange(280) - at[1]
    waves = np.exp(2j * np.pi * np.outer(row, doppler_hz / 3000)) @ np.exp(
        2j * np.pi * np.outer(range_centre(doppler_hz * WAVELENGTH / 2 / SPEED), column)
    )
    found = quality(1j * waves / doppler_hz.size * np.sinc(0.9 * column), **keys)["points"][0]
    assert place(found) == pytest.approx(at, abs=0.01)
    assert found["amplitude"] == pytest.approx(1, rel=0.005)
    assert found["phase_deg"] == pytest.approx(90, abs=1)
    assert found["azimuth"]["width_cells"] == pytest.approx(THEORY[np.sinc][0] / 0.9, rel=0.005)


def test_units_come_from_the_sidecar(quality, chirpline):
    image = point((100, 90), (40.25, 50.5), (2, 1.5))
    assert quality(image)["points"][0]["time_s"] is None
    found = quality(image, **sidecar())["points"][0]
    assert found["time_s"] == pytest.approx(-2 + 40.25 / PRF, abs=1e-5)
    assert found["range_m"] == pytest.approx(5000 + 50.5 * RANGE_STEP, abs=0.005)
    assert found["azimuth"]["width_s"] == pytest.approx(2 / PRF, rel=0.005)
    assert found["azimuth"]["width_m"] == pytest.approx(2 * SPEED / PRF, rel=0.005)
    assert found["range"]["width_m"] == pytest.approx(1.5 * RANGE_STEP, rel=0.005)
    assert found["peak_over_mean_db"] == pytest.approx(
        -10 * np.log10(np.mean(abs(image) ** 2)), abs=0.01
    )
    text = chirpline("quality", "a.npy").stdout
    assert "row 40.250, column 50.500" in text
    assert "width 2.000 cells, 5.000 ms, 0.750 m; PSLR -13.26 dB" in text


def test_a_detected_image_has_no_phase(quality):
    at, widths = (100.3, 90.6), (2.0, 2.6)
    found = quality(abs(point((200, 190), at, widths)), detected=True, **sidecar())
    check(found["points"][0], at, widths, phase_deg=None)
    assert found["points"][0]["phase_deg"] is None
    assert not found["warnings"]
    coarse = quality(abs(point((200, 190), at, (1.1, 1.1))), detected=True, **sidecar())
    assert "too coarsely sampled" in coarse["warnings"][0]


def test_entropy_and_contrast(quality):
    image = noise((700, 801)) * np.linspace(0, 3, 801, dtype=np.float32)
    found = quality(image, "--points", 0)
    intensity = abs(image.astype(complex)) ** 2
    share = intensity[intensity > 0] / intensity.sum()
    assert found["entropy"] == pytest.approx(-np.sum(share * np.log(share)), rel=1e-9)
    assert found["contrast"] == pytest.approx(intensity.std() / intensity.mean(), rel=1e-9)
    assert found["points"] == []


def test_points_are_distinct_and_ordered_by_their_true_peaks(quality):
    """The first falls between pixels, and the last is far below the others' sidelobes."""
    places = [(60.5, 70.5), (200.0, 180.0), (130.2, 260.7)]
    levels = [1, 0.8, 0.005]
    image = sum(k * point((280, 330), at, (1.1, 1.1)) for k, at in zip(levels, places, strict=True))
    found = quality(image, "--points", 3)["points"]
    assert np.array([place(one) for one in found]) == pytest.approx(np.array(places), abs=0.02)
    assert [one["amplitude"] for one in found] == pytest.approx(levels, rel=0.02)
    assert place(quality(image)["points"][0]) == pytest.approx(places[0], abs=0.01)
    near = quality(image, "--at", "125, 264")["points"][0]
    assert place(near) == pytest.approx(places[2], abs=0.02)


def test_separation_joins_neighbours(quality):
    image = point((90, 90), (40, 40), (1.5, 1.5), hann) + point(
        (90, 90), (50, 47), (1.5, 1.5), hann
    )
    assert len(quality(image, "--points", 2, "--separation", 5)["points"]) == 2
    joined = quality(image, "--points", 2)
    assert joined["warnings"] == ["found only 1 of 2 distinct points"]


def test_a_target_is_placed_at_its_highest_peak_not_its_brightest_pixel(quality):
    on_a_pixel, between = (point((90, 90), at, (1, 1)) for at in [(40, 40), (48.5, 46.5)])
    found = quality(0.8 * on_a_pixel + between, "--points", 2)["points"]
    assert place(found[0]) == pytest.approx((48.5, 46.5), abs=0.01)
    assert all(one["amplitude"] < 0.1 for one in found[1:])


def test_english_bay(chirpline, data):
    """The two brightest ships, to within a pixel of where independent processing puts them."""
    scene = data / "radarsat1/english-bay"
    chirpline("focus", f"{scene}.mat", "--radar", f"{scene}.radar.yaml", "-o", "bay.npy")
    ships = chirpline.json("quality", "bay.npy", "--points", 2)["points"]
    ships.sort(key=lambda ship: ship["time_s"])
    assert [ship["time_s"] for ship in ships] == pytest.approx([-3.5164, -3.2833], abs=8e-4)
    assert [ship["range_m"] for ship in ships] == pytest.approx([994846, 993784], abs=4.6)
    assert all(ship["peak_over_mean_db"] > 42 for ship in ships)


def test_a_point_among_more_maxima_than_are_kept(quality):
    image = 1e-3 * noise((1200, 1200))
    image[1000:, 1000:] += point((200, 200), (100.3, 99.6), (1.2, 1.2))
    found = quality(image)["points"][0]
    assert place(found) == pytest.approx((1100.3, 1099.6), abs=0.01)
    assert found["range"]["pslr_db"] == pytest.approx(-13.26, abs=0.2)


def test_images_without_a_lobe(quality, chirpline):
    zero = quality(np.zeros((5, 7)))
    assert (zero["entropy"], zero["contrast"], zero["points"]) == (None, None, [])
    assert "all zero" in zero["warnings"][0]
    flat = quality(np.full((20, 30), 1e30))
    assert (flat["entropy"], flat["contrast"]) == pytest.approx((np.log(600), 0), abs=1e-6)
    assert quality(np.ones((1, 1)))["entropy"] == 0
    line = quality(point((1, 200), (0, 99.4), (1, 2)))["points"][0]
    assert line["range"]["width_cells"] == pytest.approx(2, rel=0.005)
    assert line["azimuth"]["pslr_db"] is None
    assert "nan" not in chirpline("quality", "a.npy").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--at", "3"], "--at: expected ROW,COLUMN"),
        (["--at", "3,4,5"], "--at: expected ROW,COLUMN"),
        (["--at", "8,2"], "outside the image, which is 8 x 9"),
        (["--at", "1,2", "--points", 2], "leave out --points"),
        (["--points", -1], "--points: expected 0 to 1000"),
    ],
)
def test_bad_options(chirpline, tmp_path, flags, message):
    path = save_image(tmp_path / "a.npy", noise((8, 9)))
    assert message in chirpline.refuses("quality", path, *flags)
