"""The `wasmpi` command that came with this package."""

import functools
import importlib.metadata
import os
import shutil
import subprocess
from pathlib import Path

from ._errors import BadInputError, StartError


@functools.cache
def find() -> Path:
    """The command, in the environment's `bin` even if that is not on `PATH`."""
    files = importlib.metadata.files("wasmpi") or []
    installed = [Path(str(file.locate())) for file in files if file.name == "wasmpi"]
    # `pip install --target` moves it after it has been recorded.
    moved = Path(__file__).parents[1] / "bin" / "wasmpi"
    for place in [*installed, moved, Path("wasmpi")]:
        if found := shutil.which(place):
            return Path(found).resolve()
    raise StartError("the `wasmpi` command of this package is gone: install the package again")


def build(folder: str) -> str:
    """Builds a crate's folder, and gives the path of its module."""
    built = subprocess.run(
        [find(), "build", "--", folder], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if built.returncode != 0:
        raise BadInputError(built.stderr.decode(errors="replace").strip())
    return os.fsdecode(built.stdout.removesuffix(b"\n"))
