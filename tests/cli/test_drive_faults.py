"""The driving example's monitors, against their reported times. bench/drive_faults.py has more."""

import os
import subprocess
import sys

import pytest
from conftest import ROOT

pytestmark = pytest.mark.skipif(
    bool(os.environ.get("CHIRPLINE_SANITIZED")), reason="other tests run the same code"
)


def score(chirpline, *words):
    line = [sys.executable, ROOT / "bench" / "drive_faults.py", chirpline.path, "faults", *words]
    line += ["--seeds=0", "--from-s=0.31"]
    return subprocess.run(line, capture_output=True, text=True, timeout=300, check=False)


def test_thinned_monitors_find_faults_in_time(chirpline):
    faults = "interference", "ghost", "camera_blind", "freeze"
    done = score(chirpline, "--every=3", *(f"--fault={fault}" for fault in faults))
    assert done.returncode == 0, done.stdout + done.stderr
    assert [row.split()[3:5] for row in done.stdout.splitlines()[1:]] == [["3", "1"]] * 5


def test_a_fault_that_is_missed_fails(chirpline):
    done = score(chirpline, "--fault=interference", "--set=jamming.max_share=1")
    assert done.returncode == 3, done.stderr
    assert " inf " in done.stdout
