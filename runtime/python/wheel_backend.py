"""The build backend: maturin's, with the `wasmpi` command added to the wheel.

maturin builds either a module or a program. Cargo's own variables and configuration apply to both.
"""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin

_SCRIPTS = Path(__file__).with_name("wasmpi.data") / "scripts"


def build_wheel(
    wheel_directory: str,
    config_settings: dict[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds the wheel, and gives its file's name. The setting `profile` is cargo's."""
    profile = f"--profile={(config_settings or {}).get('profile', 'release')}"
    arguments = [profile, *maturin.get_maturin_pep517_args(config_settings)]
    command = _build_command(profile)
    _SCRIPTS.mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(command, _SCRIPTS)
        return str(maturin.build_wheel(wheel_directory, {"maturin.build-args": arguments}))
    finally:
        shutil.rmtree(_SCRIPTS.parent)


def _build_command(profile: str) -> str:
    if shutil.which("cargo") is None:
        raise SystemExit("building wasmpi needs Rust: install it, or install a built wheel")
    cargo = ["cargo", "build", "--locked", "--package=wasmpi", "--bin=wasmpi", profile]
    messages = subprocess.check_output([*cargo, "--message-format=json-render-diagnostics"])
    programs = [json.loads(line).get("executable") for line in messages.splitlines()]
    return str(next(filter(None, programs)))
