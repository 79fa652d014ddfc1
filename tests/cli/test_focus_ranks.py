"""Stripmap on several ranks and devices gives the single process's image."""

import json
import os

import numpy as np
import pytest
from scenes import AIRBORNE, noise, signal_to_error_db
from strips import PATH, RAW, check_same, save_strip, save_wandering

CPU = "--device", "cpu", "--threads", "1"
ALONE, SHARED = ("-o", "alone.npy"), ("-o", "shared.npy")
PLACE = "--origin", "49,-123,0", "--side", "left"


def test_three_ranks_deal_blocks_and_share_the_notch(chirpline, mpirun, tmp_path):
    save_strip(tmp_path)
    words = *RAW, *CPU, "--notch", "--memory", "19M", "--split", "blocks"
    expected = chirpline.json(*words, *ALONE)
    assert (expected["ranks"], expected["rank_shares"]) == (1, [1.0])
    assert json.loads((tmp_path / "alone.npy.json").read_text())["rank_shares"] == [1.0]
    assert expected["blocks"] > 3
    (tmp_path / "scratch").mkdir()
    result = mpirun.json(3, *words, *SHARED, env={"TMPDIR": str(tmp_path / "scratch")})
    check_same(tmp_path, result, expected, 3)
    assert result["split"] == "blocks"
    assert not list(tmp_path.glob("scratch/chirpline*"))
    notch, reference = result["results"]["notch"], expected["results"]["notch"]
    assert notch.pop("emitters") == reference.pop("emitters") != []
    assert notch == pytest.approx(reference)


def test_a_wandering_path_turns_on_two_ranks(chirpline, mpirun, tmp_path):
    save_wandering(tmp_path)
    words = *RAW, *CPU, *PATH, "--side", "left", "--memory", "25M", "--split", "turn"
    expected = chirpline.json(*words, *ALONE)
    assert expected["blocks"] > 1
    result = mpirun.json(2, *words, *SHARED)
    check_same(tmp_path, result, expected, 2)
    assert result["split"] == "turn"


def test_a_block_that_fits_only_all_ranks_together(chirpline, mpirun, tmp_path):
    np.save(tmp_path / "raw.npy", noise((700, 2000), 1))
    AIRBORNE.save(tmp_path / "radar.yaml")
    words = *RAW, *CPU, "--algorithm", "csa"
    expected = chirpline.json(*words, *ALONE)
    assert "needs --memory" in chirpline.refuses(*words, *SHARED, "--memory", "26M")
    result = mpirun.json(3, *words, *SHARED, "--memory", "26M")
    check_same(tmp_path, result, expected, 3)
    assert (result["split"], result["blocks"]) == ("turn", 1)
    assert "no block fits" in result["split_reason"]


def test_shorter_blocks_that_fit_only_all_ranks_together(chirpline, mpirun, tmp_path):
    np.save(tmp_path / "raw.npy", noise((3000, 2000), 1))
    AIRBORNE.save(tmp_path / "radar.yaml")
    words = *RAW, *CPU, "--algorithm", "csa"
    expected = chirpline.json(*words, *ALONE)
    result = mpirun.json(3, *words, *SHARED, "--memory", "26M")
    assert (result["split"], result["warnings"]) == ("turn", expected["warnings"])
    assert result["block_pulses"] < expected["block_pulses"]
    image, reference = np.load(tmp_path / "shared.npy"), np.load(tmp_path / "alone.npy")
    assert signal_to_error_db(image, reference) > 70


def test_more_ranks_than_blocks_follow_the_first_ones_autofocus(chirpline, mpirun, tmp_path):
    save_wandering(tmp_path, 800, (0, 0.02, 0), uneven=False)
    words = *RAW, *CPU, "--pulse-table", "pulses.csv", "--autofocus=pga", "--split", "blocks"
    expected = chirpline.json(*words, *ALONE)
    result = mpirun.json(2, *words, *SHARED, "--save-corrections", "found.csv")
    check_same(tmp_path, result, expected, 2)
    assert result["autofocus"] == expected["autofocus"]
    assert result["autofocus"]["rounds"] > 0
    assert sorted(result["rank_shares"]) == [0, 1]
    assert (tmp_path / "found.csv").exists()


def test_english_bay_gives_every_rank_a_share(chirpline, mpirun, data, tmp_path):
    bay = data / "radarsat1/english-bay"
    words = "focus", f"{bay}.mat", "--radar", f"{bay}.radar.yaml", *CPU
    expected = chirpline.json(*words, *ALONE)
    result = mpirun.json(2, *words, *SHARED)
    check_same(tmp_path, result, expected, 2)
    assert result["split"] == "turn"
    assert result["rank_shares"] == pytest.approx([0.5, 0.5], abs=0.02)


def test_a_stream_is_refused_by_name(chirpline, mpirun, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    message = mpirun.refuses(2, "focus", "pipe", "--protocol", "dca1000", *SHARED)
    assert "pipe: expected a file, which every rank can read, found a pipe" in message
    for name, kind in ("-", "standard input"), ("udp://127.0.0.1:4098", "a network stream"):
        message = chirpline.refuses("focus", name, "--protocol", "dca1000", *SHARED, "--resume")
        assert f"{name}: expected a file, which --resume can read again, found {kind}" in message


@pytest.mark.parametrize(
    ("scene", "more"),
    [
        (save_strip, ("--algorithm", "omega-k", "--looks", "3x2", "--memory", "17M")),
        (save_wandering, (*PATH, "--side", "left", "--memory", "25M")),
        (
            lambda folder: save_wandering(folder, uneven=False),
            (*PATH, "--no-mocomp", "--memory=22M"),
        ),
    ],
    ids=["looks", "mocomp and resampling", "windows"],
)
def test_blocks_in_one_process(chirpline, tmp_path, scene, more):
    scene(tmp_path)
    expected = chirpline.json(*RAW, *CPU, *more, *ALONE)
    assert expected["blocks"] > 1
    check_same(tmp_path, chirpline.json(*RAW, *CPU, *more, *SHARED, "--resume"), expected)


@pytest.mark.parametrize(
    ("name", "more"), [("png", ()), ("nitf", PLACE), ("tif", (*PLACE, "--geocode", "--looks=4"))]
)
def test_a_list_of_devices_writes_every_format(chirpline, tmp_path, name, more):
    save_wandering(tmp_path, 600, (0, 0, 0), uneven=False)
    words = *RAW, "--nav", "nav.csv", *more
    expected = chirpline.json(*words, *CPU, "-o", f"alone.{name}")
    result = chirpline.json(*words, "--device", "cpu,cpu", "--threads", "2", "-o", f"shared.{name}")
    if "--geocode" in more:
        for key in "geotransform", "filled_pixels":
            assert result["results"]["geocode"][key] == expected["results"]["geocode"][key]
    alone, shared = ((tmp_path / f"{stem}.{name}").read_bytes() for stem in ("alone", "shared"))
    pixels = slice(len(alone) // 8, len(alone) // 2)
    assert pixels.start > 500
    assert alone[pixels] in shared


def test_two_devices_overlap_their_blocks(chirpline, tmp_path):
    """With two threads each, they hold several blocks at once, and read the file side by side."""
    np.save(tmp_path / "raw.npy", noise((16000, 40), 2))
    AIRBORNE.save(tmp_path / "radar.yaml")
    expected = chirpline.json(*RAW, *CPU, *ALONE, "--memory", "15M")
    assert expected["blocks"] > 4
    devices = "--device", "cpu,cpu", "--threads", "4"
    check_same(tmp_path, chirpline.json(*RAW, *devices, *SHARED, "--memory", "15M"), expected)


def test_split_is_for_stripmap(chirpline, tmp_path):
    save_strip(tmp_path, 100)
    message = chirpline.refuses(*RAW, *SHARED, "--algorithm", "bp", "--split", "turn")
    assert "--split: it is for rda, csa and omega-k" in message
