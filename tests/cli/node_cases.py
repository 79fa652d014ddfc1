"""ONNX's own test cases, from libonnx-testdata, for the operators that the manual lists."""

import json
import os
import random
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

HERE = Path(__file__).resolve().parent
FOLDER = Path(os.environ.get("CHIRPLINE_ONNX_CASES", "/usr/share/libonnx-testdata/data"))
SUITES = "node", "pytorch-converted", "pytorch-operator"
RTOL, ATOL = 1e-3, 1e-7  # those of onnx.backend.test

# The cases that run on constants: an unused input goes before their own. Comparisons, logic and
# Where have other code for data that depend on the input, which the rest of their cases test.
FOLDED = re.compile(
    "test_((mod|range|constant|Embedding)(ofshape)?([_0-9]|$)|not_2d|where_long"
    "|(and|or|equal|less|greater)(?!.*bcast))"
)

# The outputs that must be refused, as "NAME:INDEX", and words that the message must have.
REFUSALS = {
    r"_training_mode:|training_dropout(_default)?(_mask)?:": "training_mode",
    r"(dropout.*_mask|maxpool_with_argmax).*:1": "its output 2",
    r"(add|sub|mul|div)_uint8|pow_types_(float:|int\d+_)": "integers that depend on the input",
    r"mod_mixed_sign_float": "floats are not supported",
    r"reduce_prod": "only constant integers",
    r"FLOAT_to_BFLOAT16": "the type 16 is not supported",
    r"STRING|identity_(opt|sequence)": "the type",
    r"resize.*_cubic": "'cubic' is not supported",
    r"resize_downsample_scales_linear_align_corners": "is ambiguous before opset 19",
    r"resize_tf_crop": "'tf_crop_and_resize' is not supported",
}


@cache
def operators():
    """The names in the first column of the manual's tables."""
    text = (HERE.parents[1] / "docs/onnx-operators.md").read_text()
    cells = re.findall(r"^\|([^|]*)\|", text, re.MULTILINE)
    return {name for cell in cells for name in re.findall(r"`([A-Z]\w+)`", cell)}


class Case:
    def __init__(self, folder):
        self.folder, self.name, self.model = folder, folder.name, folder / "model.onnx"
        self.graph = onnx.load(str(self.model)).graph
        self.operators = {node.op_type for node in self.graph.node}
        constants = {tensor.name for tensor in self.graph.initializer}
        self.terminals = [item for item in self.graph.input if item.name not in constants]

    def array(self, side, index):
        terminal = (self.terminals if side == "input" else self.graph.output)[index]
        kind = terminal.type.tensor_type
        sizes = [size.dim_value for size in kind.shape.dim]
        # Zeros stand in for what must be refused, and for CastLike's second input, which is
        # stored in another shape than it declares.
        if kind.elem_type in (0, TensorProto.STRING) or terminal.name == "like":
            return np.zeros(sizes, np.int8)
        tensor = onnx.load_tensor(str(self.folder / f"test_data_set_0/{side}_{index}.pb"))
        array = numpy_helper.to_array(tensor)
        if kind.elem_type == TensorProto.BFLOAT16:  # stored as uint16
            return (array.astype(np.uint32) << 16).view(np.float32)
        return array

    def refusal(self, output):
        """Words from the message with which that output must be refused, or None."""
        key = f"{self.name}:{output}"
        return next((words for rule, words in REFUSALS.items() if re.search(rule, key)), None)

    def jobs(self, folder, device):
        """The options of `infer` for each output, with the files that they name saved."""
        model = self.model
        arrays = [self.array("input", index) for index in range(len(self.terminals))]
        if FOLDED.match(self.name):
            changed = onnx.load(str(model))
            unused = helper.make_tensor_value_info("unused", TensorProto.FLOAT, [1])
            changed.graph.input.insert(0, unused)
            model = folder / f"{self.name}.onnx"
            model.write_bytes(changed.SerializeToString())
            arrays.insert(0, np.zeros(1, np.float32))
        paths = [str(folder / f"{self.name}-in{index}.npy") for index in range(len(arrays))]
        for path, array in zip(paths, arrays, strict=True):
            np.save(path, array)
        for index, output in enumerate(self.graph.output):
            yield {
                "model": str(model),
                "input": "\n".join(paths),
                "output": str(folder / f"{self.name}-out{index}.npy"),
                "output-name": output.name,
                "device": device,
            }

    def fault(self, output, job, status, message):
        """What is wrong with the result of that output's job, or None."""
        words = self.refusal(output)
        if words:
            refused = status == 2 and words in message.rpartition(".npy")[2]
            return None if refused else f"expected a refusal ({words}), found {status}: {message}"
        if status:
            return f"exit {status}: {message}"
        found = np.load(job["output"])
        with np.errstate(over="ignore"):  # a few doubles are past the range of float32
            expected = self.array("output", output).astype(np.float32)
        if found.shape != expected.shape:
            return f"expected the shape {expected.shape}, found {found.shape}"
        if not np.allclose(found, expected, RTOL, ATOL, equal_nan=True):
            return f"it differs by up to {np.max(np.abs(found - expected))}"
        return None


@cache
def claimed():
    paths = [path for suite in SUITES for path in sorted(FOLDER.glob(f"{suite}/*/model.onnx"))]
    return [case for case in map(Case, (p.parent for p in paths)) if case.operators <= operators()]


def in_one_process(jobs, build):
    """Through the C API, since a process takes longer to start than a case to run."""
    words = sys.executable, HERE / "job_server.py", build / "libchirpline.so", "infer"
    lines = "".join(json.dumps(job) + "\n" for job in jobs)
    done = subprocess.run(words, input=lines, capture_output=True, text=True, check=False)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0, (jobs[len(results) :][:1], done.stderr)
    return results


def as_commands(jobs, build):
    for job in jobs:
        words = [build / "chirpline", "infer", job["model"], *job["input"].splitlines()]
        words += [f"--{key}={job[key]}" for key in ("output", "output-name", "device")]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        yield done.returncode, done.stderr


def faults(build, folder, device):
    """Runs every output of every case. Python cannot load a sanitized library, so such a build
    runs a seeded part of them as commands."""
    cases, run = claimed(), in_one_process
    if os.environ.get("CHIRPLINE_SANITIZED"):
        cases, run = random.Random(1).sample(cases, 30), as_commands
    runs = [(case, *job) for case in cases for job in enumerate(case.jobs(folder, device))]
    results = run([job for *_, job in runs], build)
    return [
        f"{case.name}, output {output}: {fault}"
        for (case, output, job), result in zip(runs, results, strict=True)
        if (fault := case.fault(output, job, *result))
    ]
