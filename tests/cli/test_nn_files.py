"""ONNX files: the ways to store a model, its limits, and files that are something else."""

import gzip
import io
import os
import struct
import zipfile

import numpy as np
import onnx
import pytest
from networks import Builder, save
from onnx import TensorProto, helper, numpy_helper

X = np.float32([[1, 2, 3, 4]])
RUN = "infer", "model.onnx", "x.npy", "-o", "y.npy", "--device", "cpu"


@pytest.fixture(autouse=True)
def _input(tmp_path):
    np.save(tmp_path / "x.npy", X)


@pytest.fixture
def run(chirpline, tmp_path):
    """Gives the output of a model or its bytes, or with code=2 the message."""

    def run(model, code=0):
        content = model if isinstance(model, bytes) else model.SerializeToString()
        (tmp_path / "model.onnx").write_bytes(content)
        done = chirpline(*RUN, code=code)
        if code:
            assert "model.onnx" in done.stderr
            assert not (tmp_path / "y.npy").exists()
        return done.stderr if code else np.load(tmp_path / "y.npy")

    return run


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, content):
    """A field with a length. Parsers merge a message that comes twice, so this can add to one."""
    return varint(number << 3 | 2) + varint(len(content)) + content


def adding(*tensors):
    """The input plus each of the tensors, cast to float."""
    net = Builder([1, 4])
    x = net.input
    for tensor in tensors:
        x = net.node("Add", x, net.node("Cast", tensor.name, to=TensorProto.FLOAT))
    model = net.model()
    model.graph.initializer.extend(tensors)
    return model


def weights(**fields):
    return TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [4], **fields})


def plain():
    return adding(weights(float_data=[1, 1, 1, 1]))


def external(location="weights.data", **entries):
    tensor = weights(data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def test_every_type_is_read_from_raw_data_and_from_its_field(run):
    bfloat = [0x3F80, 0xC020, 0x0000, 0x4380]
    kinds = [
        ("FLOAT", "<f4", "float_data", [0.5, -2, 0, 3]),
        ("DOUBLE", "<f8", "double_data", [0.25, -7, 0, 9]),
        ("BOOL", "u1", "int32_data", [1, 0, 1, 1]),
        ("INT8", "i1", "int32_data", [-128, 127, 0, 1]),
        ("UINT8", "u1", "int32_data", [255, 128, 0, 1]),
        ("INT16", "<i2", "int32_data", [-32768, 300, 0, 1]),
        ("UINT16", "<u2", "int32_data", [65535, 300, 0, 1]),
        ("INT32", "<i4", "int32_data", [-70000, 70001, 0, 1]),
        ("UINT32", "<u4", "uint64_data", [70000, 5, 0, 1]),
        ("INT64", "<i8", "int64_data", [-90000, 5, 0, 1]),
        ("UINT64", "<u8", "uint64_data", [80000, 5, 0, 1]),
        ("BFLOAT16", "<u2", "int32_data", bfloat),
    ]
    tensors = []
    for kind, dtype, key, values in kinds:
        code, raw = getattr(TensorProto, kind), np.array(values, dtype).tobytes()
        tensors.append(weights(name=kind, data_type=code, **{key: values}))
        tensors.append(weights(name=f"raw {kind}", data_type=code, raw_data=raw))
    total = np.sum([values for *_, values in kinds[:-1]] + [[1, -2.5, 0, 256]], axis=0)
    np.testing.assert_array_equal(run(adding(*tensors)), X + 2 * total)


@pytest.mark.parametrize("key", ["raw_data", "int32_data"])
def test_every_float16_is_read_exactly(run, key):
    bits = np.arange(65536, dtype="<u2")
    content = {key: bits.tobytes() if key == "raw_data" else bits.tolist()}
    model = adding(weights(data_type=TensorProto.FLOAT16, dims=[65536, 1], **content))
    model.graph.node[1].op_type = "Mul"
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run(model), bits.view("<f2").astype("f4")[:, None] * X)


def test_lists_are_read_packed_or_not(run):
    """Python writes `dims` unpacked and `float_data` packed; this is the other way round."""
    floats = b"".join(b"\x25" + struct.pack("<f", value) for value in (5, 6, 7, 8))
    tensor = field(1, bytes([1, 4])) + b"\x10\x01" + floats + field(8, b"w")
    model = plain()
    del model.graph.initializer[:]
    content = model.SerializeToString() + field(7, field(5, tensor))
    np.testing.assert_array_equal(run(content), [[6, 8, 10, 12]])


def test_a_model_of_the_first_versions_is_read(run):
    net = Builder([1, 4], opset=6)
    x = net.node("LeakyRelu", net.node("Sub", net.input, 3 * np.ones((1, 4))), alpha=0.5)
    net.node("Concat", net.node("Transpose", x, perm=[1, 0]), axis=0)
    model = net.model()
    model.ir_version = 2
    del model.opset_import[:]
    model.graph.input.insert(0, helper.make_tensor_value_info("constant0", 1, [1, 4]))
    for node in model.graph.node:
        for attribute in node.attribute:
            attribute.ClearField("type")
    np.testing.assert_array_equal(run(model), [[-1], [-0.5], [0], [1]])


def test_the_standard_domain_may_be_named(run):
    model = plain()
    model.opset_import[0].domain = model.graph.node[1].domain = "ai.onnx"
    np.testing.assert_array_equal(run(model), X + 1)


def test_names_that_are_not_text_stay_apart_and_print_safely(run):
    one, other = weights(name="w@1", float_data=[1] * 4), weights(name="w@2", float_data=[10] * 4)
    model = adding(one, other)
    model.graph.node[1].op_type = "A\x1bd"
    assert r"A\x1bd" in run(model, 2)
    content = adding(one, other).SerializeToString()
    content = content.replace(b"w@1", b"w@\xfe").replace(b"w@2", b"w@\xff")
    np.testing.assert_array_equal(run(content), X + 11)


def test_subgraphs_are_not_opened_however_deep(run):
    nested = b""
    for _ in range(3000):
        nested = field(1, field(5, field(6, nested)))
    branch = field(5, field(1, b"then_branch") + field(6, nested) + b"\xa0\x01\x05")
    node = helper.make_node("If", ["input"], ["y"], "choice").SerializeToString() + branch
    model = plain()
    model.graph.output[0].name = "y"
    message = run(model.SerializeToString() + field(7, field(1, node)), 2)
    assert "If" in message
    assert "choice" in message


def test_external_data_is_read_as_onnx_saves_it(chirpline, tmp_path):
    arrays = [numpy_helper.from_array(X[0] * scale, f"w{scale}") for scale in (10, 100)]
    (tmp_path / "net").mkdir()
    path = tmp_path / "net/model.onnx"
    options = {"location": "model.onnx.data", "size_threshold": 0}
    onnx.save(adding(*arrays), str(path), save_as_external_data=True, **options)
    assert path.with_suffix(".onnx.data").stat().st_size >= 32
    chirpline("infer", "net/model.onnx", *RUN[2:])
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 111 * X)


def test_a_linked_model_finds_its_linked_data(chirpline, tmp_path):
    for folder in "blobs", "snapshot":
        (tmp_path / folder).mkdir()
    save(adding(external()), tmp_path / "blobs/1")
    X.tofile(tmp_path / "blobs/2")
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/weights.data").symlink_to("../blobs/2")
    chirpline("infer", "snapshot/model.onnx", *RUN[2:])
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), 2 * X)


def test_external_data_must_lie_in_the_models_folder(chirpline, tmp_path):
    for folder in "net", "net/sub", "network":
        (tmp_path / folder).mkdir()
    outside = tmp_path / "network/weights.data"
    X.tofile(outside)
    (tmp_path / "net/link").symlink_to(outside)
    (tmp_path / "net/door").symlink_to(outside.parent)
    up = "../network/weights.data"
    for location in outside, up, f"sub/../{up}", "link", "door/weights.data":
        save(adding(external(location)), tmp_path / "net/model.onnx")
        assert "within the model's folder" in chirpline.refuses("infer", "net/model.onnx", *RUN[2:])


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (external("absent.data"), "'absent.data': No such file"),
        (external(""), "no location"),
        (external("pipe"), "found a pipe"),
        (external("."), "outside it"),
        (external(offset=4), "expected at least 20 bytes, found 16"),
        (external(offset=-1), "offset: expected a number"),
        (external(offset=2**64), "offset: expected a number"),
        (external(length=12), "length: expected 16"),
        (weights(raw_data=bytes(15)), "expected 16 bytes for the shape [4], found 15"),
        (weights(float_data=[1, 2]), "expected 4 elements for the shape [4], found 2"),
        (weights(int64_data=[1, 2, 3, 4]), "found 0"),
        (weights(dims=[2**14, 2**14]), "found 0"),
        (weights(dims=[-4]), "negative"),
        (weights(dims=[2**32, 2**32]), "2^30 elements"),
        (weights(dims=[2**30]), "2 GiB of weights"),
        (weights(dims=[1] * 9, float_data=[1]), "at most 8 axes"),
        (weights(data_type=TensorProto.STRING), "found strings"),
        (weights(data_type=-1), "an unknown type"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_tensor_is_named(run, tmp_path, tensor, words):
    X.tofile(tmp_path / "weights.data")
    os.mkfifo(tmp_path / "pipe")
    message = run(adding(tensor), 2)
    assert "tensor 'w'" in message
    assert words in message


def test_a_written_model_is_standard_and_keeps_what_was_read(chirpline, tmp_path):
    net = Builder(["batch", 4])
    x = net.gemm(net.node("Relu", net.gemm(net.input, 8)), 4)
    halves = np.float16([6e-8, -65504, 1 / 3, np.inf])
    for value in halves, np.int8([-128, 0, 1, 127]), np.int64([-(2**20)]):
        x = net.node("Add", x, net.node("Cast", value, to=TensorProto.FLOAT))
    net.node("Pad", net.node("LeakyRelu", x, alpha=0.0), [0, 0, 0, 1], mode="edge")
    model = net.model(classes="walk\nrun", unit="µs")
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
    expected = onnx.ModelProto.FromString(model.SerializeToString())
    model.ir_version = 3
    options = {"location": "model.onnx.data", "size_threshold": 64}
    onnx.save(model, str(tmp_path / "model.onnx"), save_as_external_data=True, **options)
    chirpline("prune", "model.onnx", "--keep", 1, "-o", "same.onnx", "--device", "cpu")
    found = onnx.load(str(tmp_path / "same.onnx"), load_external_data=False)
    onnx.checker.check_model(found)
    assert found.graph == expected.graph
    assert found.metadata_props == expected.metadata_props
    assert [(o.domain, o.version) for o in found.opset_import] == [("", 14), ("ai.onnx.ml", 2)]


def in_graph(number, content):
    return field(7, field(number, content))


RELU = helper.make_node("Relu", ["input"], ["y"]).SerializeToString()
HUGE = helper.make_tensor_value_info("z", TensorProto.FLOAT, [2**20, "n", 2**20])


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (field(7, field(1, RELU) * 16383), "at most 16384 nodes"),
        (field(7, field(5, field(8, b"name")) * 32768), "at most 32768 initializers"),
        (in_graph(1, field(1, b"input") * 1025), "at most 1024 inputs"),
        (in_graph(1, field(5, field(1, b"a")) * 65), "at most 64 attributes"),
        (in_graph(1, field(3, b"n" * 4097)), "at most 4096 bytes in a name"),
        (in_graph(12, HUGE.SerializeToString()), "output 'z': expected at most 2^30"),
        (in_graph(15, b""), "sparse"),
        (field(14, field(2, b"v" * (2**20 + 1))), "bytes in a text"),
        (in_graph(1, field(5, b"") * 100_000), "far more parts"),
        (in_graph(1, RELU) * 20_000, "far more parts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits_are_named(run, extra, words):
    assert words in run(plain().SerializeToString() + extra, 2)


def test_a_huge_file_a_folder_and_a_pipe_are_not_read(chirpline, tmp_path):
    with (tmp_path / "huge.onnx").open("wb") as file:
        file.truncate(2**30 + 1)
    os.mkfifo(tmp_path / "pipe.onnx")
    for name, words in ("huge.onnx", "at most 1 GiB"), (".", "a folder"), ("pipe.onnx", "a pipe"):
        assert words in chirpline.refuses("infer", name, *RUN[2:])


def archive():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as members:
        members.writestr("model/data.pkl", b"\x80\x02")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (archive(), "torch.onnx.export"),
        (gzip.compress(plain().SerializeToString()), "gzip"),
        (b"\x14\0\0\0ORTM" + bytes(20), "ONNX Runtime's own format"),
        (struct.pack("<Q", 8) + b'{"w":{}}', "safetensors"),
        (b"\x93NUMPY\1\0", "a NumPy array"),
        (str(plain()).encode(), "found text"),
        (b"\xef\xbb\xbf<!DOCTYPE html>\r\n", "found text"),
        (b"\x08\x08", "without a graph"),
        (bytes(100), "another kind of file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_named(run, content, words):
    assert words in run(content, 2)


def test_a_truncated_model_is_named(run):
    content = plain().SerializeToString()
    opsets = len(field(8, plain().opset_import[0].SerializeToString()))
    for size in 1, 3, len(content) // 2, len(content) - opsets, len(content) - 1:
        assert "truncated" in run(content[:size], 2)
