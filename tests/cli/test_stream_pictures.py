"""A camera's frames: the pictures stage, and how write, table and the console take them."""

import base64
import io
import json
import os
import subprocess

import numpy as np
import pytest
from PIL import Image
from serving import save, served

FRAMES = np.random.default_rng(1).integers(0, 256, (4, 5, 7, 3), np.uint8)
SIZE = {"width": 7, "height": 5}


def encoded(pixels, kind="PPM", **options):
    out = io.BytesIO()
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(
        out, kind, **options
    )
    return out.getvalue()


def fill(chirpline, files):
    (chirpline.folder / "in").mkdir(exist_ok=True)
    for name, data in files.items():
        (chirpline.folder / "in" / name).write_bytes(data)


def copier(chirpline, output="out.npy", **keys):
    return save(chirpline, {"pictures": keys, "write": {"output": output}}, unpaced=True)


def played(chirpline, **keys):
    chirpline("run", copier(chirpline, **keys))
    return np.load(chirpline.folder / "out.npy")


def test_every_kind_of_file_gives_its_colours(chirpline):
    rgb, grey = FRAMES[0], FRAMES[1, ..., 0]
    greys, alpha = np.dstack(3 * [grey]), np.dstack([rgb, grey])
    palette = Image.fromarray(rgb).quantize(16)
    feeds = rgb.copy()
    feeds[0, 0, 0] = feeds[-1, -1, -1] = ord("\n")
    cases = [
        (encoded(rgb, "PNG"), rgb),
        (encoded(grey, "PNG"), greys),
        (encoded(grey.astype(np.uint16) * 257, "PNG"), greys),
        (encoded(Image.fromarray(grey > 99), "PNG"), 255 * (greys > 99)),
        (encoded(palette, "PNG"), np.asarray(palette.convert("RGB"))),
        (encoded(alpha, "PNG"), np.rint(rgb * (greys / 255))),
        (encoded(rgb), rgb),
        (encoded(grey), greys),
        (b"P6 # a note\r\n7\t5#\n65535\n" + (rgb.astype(int) * 257).astype(">u2").tobytes(), rgb),
        (b"P6 7 5 15 " + (rgb // 16).tobytes() + b"\n", rgb // 16 * 17),
        (b"P5 7 5 1 " + (grey > 99).tobytes(), 255 * (greys > 99)),
        (b"P6 7 5 255# a note\n" + rgb.tobytes(), rgb),
        (b"P6\r\n7 5\r\n255\r\n" + feeds.tobytes(), feeds),
        (b"P6\r7 5\r255\r" + feeds.tobytes(), feeds),
    ]
    fill(chirpline, {f"{i}.PNG": data for i, (data, _) in enumerate(cases)})
    assert np.array_equal(played(chirpline, input="in"), [pixels for _, pixels in cases])


@pytest.mark.parametrize("pattern", ["in", "in/", "in/f*", "in/f%03d.ppm", "in/f[0-9]*.ppm"])
def test_files_come_in_natural_order(chirpline, pattern):
    names = "f2.ppm", "f9.ppm", "f010.ppm", "f100.ppm"
    fill(chirpline, dict(zip(names, map(encoded, FRAMES), strict=True)))
    fill(chirpline, {"._f1.ppm": b"hidden", "notes.txt": b"other"})
    assert np.array_equal(played(chirpline, input=pattern, repeat=2, period_s=0.5), [*FRAMES] * 2)
    assert json.loads((chirpline.folder / "out.npy.json").read_text())["time_step_s"] == 0.5


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (encoded(FRAMES[0, :4], "PNG"), "expected 7 x 5 pixels, since all must have one size"),
        (encoded(FRAMES[0], "PNG")[:-60], "truncated"),
        (encoded(FRAMES[0])[:-1], "ends in the middle"),
        (2 * encoded(FRAMES[0]), "more follows"),
        (encoded(FRAMES[0], "JPEG"), "found a JPEG"),
        (b"P3 7 5 255 1 2 3", "plain text"),
        (b"P6 99999999999999999999999 5 255 ", "expected a width"),
        (b"P6 9000 5 255 ", "at most 8192"),
        (b"P6 #" + 70000 * b"x" + b"\n7 5 255 ", "at most 65536 bytes of comments"),
        (b"P5 7 5 4095 " + np.full(35, 100, "<u2").tobytes(), "found 25600; a PPM has the high"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_named(chirpline, data, message):
    fill(chirpline, {"1.png": encoded(FRAMES[0], "PNG"), "2.png": data})
    said = chirpline.refuses("run", copier(chirpline, input="in"))
    assert "in/2.png: " in said
    assert message in said
    assert not (chirpline.folder / "out.npy").exists()


def test_a_run_can_be_played_again(chirpline):
    fill(chirpline, {f"{i}.png": encoded(frame, "PNG") for i, frame in enumerate(FRAMES)})
    assert "replace an input" in chirpline.refuses(
        "run", copier(chirpline, "in/%d.png", input="in")
    )
    assert "found none" in chirpline.refuses("run", copier(chirpline, input="in/*.ppm"))
    assert "camera's pictures" in chirpline.refuses("run", copier(chirpline, "a.tif", input="in"))
    chirpline("run", copier(chirpline, "cam%02d.png", input="in"), "--batch", 3)
    assert np.array_equal(Image.open(chirpline.folder / "cam03.png"), FRAMES[3])
    assert np.array_equal(played(chirpline, input="cam%02d.png"), FRAMES)
    done = chirpline("run", copier(chirpline, "cam%02d.png", input="in"), "--frames", 2)
    assert "cam02.png is left from an earlier" in done.stderr


@pytest.mark.parametrize(("file", "link"), [("in/a.png", "cam0.png"), ("cam0.png", "in/a.png")])
def test_no_link_lets_an_output_replace_an_input(chirpline, file, link):
    fill(chirpline, {})
    (chirpline.folder / file).write_bytes(encoded(FRAMES[0]))
    (chirpline.folder / link).symlink_to(chirpline.folder / file)
    assert "replace an input" in chirpline.refuses(
        "run", copier(chirpline, "cam%d.png", input="in")
    )


def test_a_pipe_is_a_live_source(chirpline):
    def run(data):
        words = [chirpline.path, "run", copier(chirpline, input="-", **SIZE)]
        options = {"input": data, "cwd": chirpline.folder, "capture_output": True}
        return subprocess.run(words, check=False, **options)

    assert "width and height" in chirpline.refuses("run", copier(chirpline, input="-"))
    stream = b"".join(map(encoded, FRAMES))
    assert b"in the middle of frame 3" in run(stream[:-9]).stderr
    assert np.array_equal(np.load(chirpline.folder / "out.npy"), FRAMES[:3])
    done = run(stream + encoded(FRAMES[0, :2]))
    assert done.returncode == 2
    assert b"standard input: frame 4: expected 7 x 5" in done.stderr


def test_a_frozen_camera_shows_at_once_in_a_table_and_the_console(chirpline):
    os.mkfifo(chirpline.folder / "camera")
    stages = {"pictures": {"input": "camera", "period_s": 0.5, **SIZE}, "repeats": {}}
    name = save(chirpline, stages | {"table": {"output": "-"}})
    with served(chirpline, "run", name) as console, open(chirpline.folder / "camera", "wb", 0) as f:
        for frame, alarm in enumerate([0, 0, 1]):
            f.write(encoded(FRAMES[0]))
            line = json.loads(console.process.stdout.readline())
            assert (line["frame"], line["alarm"]) == (frame, alarm)
        picture, verdict = console.view("pictures"), console.view("repeats", after=2)
        assert (picture["kind"], picture["width"], picture["height"]) == ("picture", 7, 5)
        assert base64.b64decode(picture["rgb"]) == FRAMES[0].tobytes()
        assert (verdict["alarm"], verdict["suspects"], verdict["first_alarm_s"]) == (True, 2, 1)
        console.process.terminate()  # while the pipe is open, and silent
        assert console.process.wait(60) == 0


def test_a_view_is_reduced_and_keeps_no_shed_stage_running(chirpline):
    large = FRAMES[0].repeat(2, 0).repeat(100, 1)
    fill(chirpline, {"0.ppm": encoded(large)})
    stages = {
        "pictures": {"input": "in", "repeat": 0, "period_s": 0.002},
        "brakes": {"type": "digest", "criticality": 1, "budget_s": 1e-9},
        "shown": {"type": "delay"},
        "discard": {},
    }
    links = ["pictures -> brakes", "pictures -> shown -> discard"]
    with served(chirpline, "run", save(chirpline, stages, links=links, recover_s=1e6)) as console:
        console.wait(lambda: console.get("status")["run"]["stages"]["shown"].get("shed_frames"))
        before = console.get("status")["run"]
        console.wait(lambda: console.frames() > before["frames"] + 5)
        after = console.get("status")["run"]
        assert after["stages"]["shown"]["frames"] <= before["stages"]["shown"]["frames"] + 1
        assert list(console.get("views")) == ["shown"]
    with served(chirpline, "run", "p.yaml", "--set", "brakes.budget_s=") as console:
        assert base64.b64decode(console.view("shown")["rgb"]) == large[::2, ::2].tobytes()
