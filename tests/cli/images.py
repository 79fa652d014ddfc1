"""Writes images and their sidecars for the tests of the commands that measure them."""

import json

import numpy as np


def save_image(path, samples, **sidecar):
    """Without keys there is no sidecar. Returns the path."""
    np.save(path, np.asarray(samples, np.complex64))
    if sidecar:
        description = {"format": "chirpline-image", "format_version": 1, **sidecar}
        path.with_name(path.name + ".json").write_text(json.dumps(description))
    return path


def noise(shape, seed=1):
    """Complex Gaussian samples of unit power."""
    parts = np.random.default_rng(seed).normal(size=(2, *shape)) / np.sqrt(2)
    return (parts[0] + 1j * parts[1]).astype(np.complex64)
