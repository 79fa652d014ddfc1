"""Writes a few valid inputs for each fuzz target. Usage: seeds.py FOLDER."""

import io
import sys
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

TESTS = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(TESTS / "cli"))
import captures as sensor  # noqa: E402
import cphd_seeds  # noqa: E402
import mission_seeds  # noqa: E402
import onnx_seeds  # noqa: E402
import packets  # noqa: E402
import terrain_seeds  # noqa: E402
import ti_files  # noqa: E402

SAMPLES = np.random.default_rng(1).integers(-8, 8, (320, 2)).astype("<i2")


def streams():
    """In the form that packets.c reads: its settings, then sized packets."""

    def case(settings, stream):
        return bytes(settings) + b"".join(bytes([len(item), 0]) + item for item in stream)

    card = packets.dca1000(SAMPLES.tobytes(), 16)
    for layout in range(5):
        yield case([0, layout, 0, 0, 0, 0, 0, 8], card[:6] + card[7:20] + card[:12])
        yield case([0, layout, 67, 3, 0, 0, 0, 8], card[3:] + card[1::2])
    records = sensor.hsi_records(SAMPLES.reshape(-1, 2, 4, 2))
    yield case([0, 1, 131, 1, 128, 4, 97, 8], packets.dca1000(sensor.mixed(records), 100))
    yield case([0, 2, 67, 1, 0, 3, 0, 8], card)
    yield case([0, 0, 0, 0, 0, 0, 0, 2], card[:4] + packets.dca1000(bytes(64), 16, 501, 8000))
    for bits in 4, 12, 16:
        both = [packets.difi(SAMPLES, 8, stream, bits) for stream in (0, 1)]
        mixed = [packet for pair in zip(*both, strict=True) for packet in pair]
        context = [packets.difi_context(bits=bits)]
        yield case([1, 0, 0, 1, 0, 0, 0, 4], mixed[:9] + context + mixed[12:])
        yield case([1, 0, 3, 0, 0, 0, 0, 4], context + both[0][:10] + both[0][30:] + both[0])
    yield case([2, 1, 0, 2, 0, 0, 0, 0], card[:4])


def captures():
    card = packets.dca1000(SAMPLES.tobytes()[:120], 40)
    for link in packets.LINKS:
        for version, order in (4, "<"), (6, ">"):
            frames = packets.on_port(card, 4098, version=version, mtu=32)
            yield b"\0" + packets.pcap(frames, link, order)
            yield b"\0" + packets.pcapng(frames, link, order, simple=link == "raw")
    yield b"\1" + b"".join(packets.difi(SAMPLES[:24], 8))
    records = sensor.hsi_records(SAMPLES[:24].reshape(-1, 2, 4, 2))
    records.insert(2, sensor.hsi_record(bytes(8), 5, sensor.RESULTS_ID))
    yield b"\x81" + sensor.mixed(records)
    yield b"\0" + b"".join(p[:4] + b"\x30\0\0\0" + p[4:] for p in packets.dca1000(bytes(96), 48))


def configurations():
    for path in *TESTS.glob("fixtures/studio.*"), *TESTS.parent.glob("examples/*.cfg"):
        yield path.read_bytes()
    yield ti_files.XWRL.encode()
    geometry = "".join(f"{name} {'1 ' * 12}\n" for name in ("antGeometry0", "antGeometry1"))
    yield ti_files.commands(
        (5, 2, 5), geometry + "bpmCfg -1 1 0 2\nantPhaseRot" + " -1" * 12
    ).encode()


def timing_inputs():
    for name in "frames.jobs.csv", "frames.edges.csv", "service-times.csv", "corner-turn.trace":
        yield b"".join((TESTS.parent / "examples" / name).read_bytes().splitlines(True)[:12])
    yield (TESTS.parent / "examples/scaling.csv").read_bytes()
    yield (TESTS / "fixtures/scale-v1.json").read_bytes()
    yield b'{"traceEvents": [{"name": "a", "ph": "X", "ts": 1, "dur": 2, "args": {"frame": 0}}]}'


def energy_inputs():
    patterns = "models/*", "examples/energy*.json", "tests/fixtures/*ncu*", "tests/fuzz/*/energy-*"
    return [path.read_bytes() for pattern in patterns for path in TESTS.parent.glob(pattern)]


def saved(save, *arguments, **options):
    file = io.BytesIO()
    save(file, *arguments, **options)
    return file.getvalue()


def pictures():
    yield (TESTS / "fuzz/inputs/picture-stream").read_bytes()
    for mode in "1", "P", "LA", "RGB":
        yield saved(Image.linear_gradient("L").resize((5, 3)).convert(mode).save, "PNG")


def main():
    pairs = SAMPLES[:12].reshape(3, 4, 2)
    image = (pairs @ [1, 1j]).astype(np.complex64)
    arrays = image, np.asfortranarray(image), pairs.astype(">i2"), image.reshape(3, 2, 2)
    places = {"x": np.float32([7e3] * 4), "y": np.arange(4.0), "z": np.int32([7e3] * 4)}
    gotcha = {"fp": image, "freq": 9e9 + 1e6 * np.arange(3), "r0": np.full(4, 9e3), **places}
    variables = {"a": image}, {"a": pairs, "b": "text"}, {"s": {"fp": image, "t": {"x": 1.0}}}
    variables += ({"data": gotcha},)
    examples = [*TESTS.glob("fixtures/*.yaml"), *TESTS.parent.glob("examples/**/*.yaml")]
    texts = [path.read_bytes().replace(b"/", b" ") for path in examples]
    seeds = {
        "packets": streams(),
        "capture": captures(),
        "ti": configurations(),
        "tasks": [path.read_bytes() for path in TESTS.parent.glob("examples/tasks/*")],
        "timing": timing_inputs(),
        "energy": energy_inputs(),
        "sweep": [
            (TESTS.parent / "examples/clocks.csv").read_bytes(),
            b"#app core mem time_s power_w\na 1 2\n#app core mem time_s power_w\nb 3 2 1 1 # x",
            b'app,core,mem,time_us,power_mw,note\na,"1,5",2,,,"x\ny"\na,2,2,1,1\n',
        ],
        "cphd": cphd_seeds.seeds(),
        "terrain": terrain_seeds.terrain(),
        "sentinel1": mission_seeds.sentinel1(),
        "nisar": mission_seeds.nisar(),
        "onnx": onnx_seeds.seeds(),
        "picture": pictures(),
        "npy": [saved(np.save, array) for array in arrays],
        "mat": [
            saved(scipy.io.savemat, names, do_compression=packed)
            for names in variables
            for packed in (False, True)
        ],
        "sigmf": [path.read_bytes() for path in TESTS.glob("fixtures/*.sigmf-meta")],
        "yaml": [text for text in texts if b"stages:" not in text],
        "pipeline": [text for text in texts if b"stages:" in text],
    }
    for target, inputs in seeds.items():
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        for index, content in enumerate(inputs):
            (folder / f"seed-{index}").write_bytes(content)


if __name__ == "__main__":
    main()
