"""The infer command and stage on a GPU."""

import numpy as np
import pytest
from networks import noise, reference
from test_nn_infer import classifier, infer
from test_nn_stage import check_scores, words

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize(("first", "batch"), [(1, 0), ("n", 0), ("n", 4)])
def test_many_items(chirpline, first, batch):
    x = noise([11, 2, 6, 6])
    model = classifier([first, 2, 6, 6])
    y, result = infer(chirpline, model, x, flags=["--batch", batch], device="cuda")
    assert result["device"] == "cuda:0"
    np.testing.assert_allclose(y, reference(classifier(["n", 2, 6, 6]), x), atol=1e-5)


@pytest.mark.parametrize("hop", [1, 3, 11])
def test_each_window_is_a_replay(chirpline, tmp_path, hop):
    shape = [1, 1, 8, 6]
    summary = chirpline.json("run", *words(chirpline, shape, f"net.hop={hop}", device="cuda"))
    y = check_scores(tmp_path, summary, shape, hop)
    assert summary["stages"]["net"]["graph_replays"] == len(y)


@pytest.mark.parametrize("first", [1, "n"])
def test_rows_up_to_a_short_last_frame(chirpline, tmp_path, first):
    shape = [first, 2, 4, 6]
    start = words(
        chirpline, shape, "rows.channels=8", "net.scale=3", "net.offset=-0.5", device="cuda"
    )
    summary = chirpline.json("run", *start, "--duration-s", 0.046)
    assert len(check_scores(tmp_path, summary, shape, 1, 3, -0.5)) == 23
    assert summary["stages"]["net"]["graph_replays"] == 4
