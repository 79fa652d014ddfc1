"""Checks that includes point one way. Usage: check_layers.py FILE..., from the project's root."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# From the bottom up. A folder may include itself and those of any lower layer.
LAYERS = [
    ["include"],
    ["core"],
    ["cluster"],
    ["radar", "device"],
    ["dsp"],
    ["sar", "sim", "detect", "nn", "io", "timing", "energy"],
    ["stream", "monitor"],
    ["console", "split"],
    ["jobs"],
    ["cli", "examples"],
]
HEIGHT = {folder: height for height, layer in enumerate(LAYERS) for folder in layer}

# These folders may include only what is listed, beside themselves.
RESTRICTED = {
    "timing": {"core", "include"},
    "energy": {"core", "include"},
    "examples": {"include"},
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def folder_of(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def resolve(name: str, source: Path) -> Path | None:
    """Finds a header as the compiler does. None stands for one from outside the project."""
    for base in (source.parent, Path("include"), Path("src")):
        if (base / name).is_file():
            return Path(os.path.normpath(base / name))
    return None


def may_include(user: str, used: str) -> bool:
    if user == used:
        return True
    if user in RESTRICTED:
        return used in RESTRICTED[user]
    return used in HEIGHT and HEIGHT[used] < HEIGHT[user]


def findings(source: Path) -> Iterator[str]:
    user = folder_of(source)
    if user not in HEIGHT:
        yield f"{source}: {user} has no layer; give it one in {Path(__file__).name}"
        return
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        match = INCLUDE.match(line)
        header = resolve(match[1], source) if match else None
        if header and not may_include(user, folder_of(header)):
            yield f"{source}:{number}: {user} may not include {header}"


def main() -> int:
    found = [finding for name in sys.argv[1:] for finding in findings(Path(name))]
    for finding in found:
        print(finding)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
