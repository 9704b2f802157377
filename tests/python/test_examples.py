"""The examples and the manual's Python."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support import ROOT, build


def run(script, folder):
    return subprocess.check_output([sys.executable, script], cwd=folder, text=True)


def test_two_futures(tmp_path):
    assert run(ROOT / "examples/calc/two_futures.py", tmp_path) == "1 2\n"


def test_four_workers_have_a_gpu_each(tmp_path, four_gpus):
    printed = run(ROOT / "examples/whereami/four_workers.py", tmp_path)
    places = re.findall(r"worker (\d) on (\S+) has GPU (\S+)", printed)
    workers, hosts, gpus = (set(column) for column in zip(*places, strict=True))
    assert (len(workers), hosts, len(gpus)) == (4, {os.uname().nodename}, 4)


def test_copper_has_its_measured_size_and_stiffness(tmp_path):
    printed = run(ROOT / "examples/copper/curve.py", tmp_path)
    lattice_constant, bulk_modulus = map(float, re.findall(r"\d[\d.]*", printed))
    assert lattice_constant == pytest.approx(3.61, abs=0.02)
    assert bulk_modulus == pytest.approx(140, abs=7)
    assert (tmp_path / "curve.png").read_bytes().startswith(b"\x89PNG")


def python_of(page):
    return "".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize(
    "page",
    [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if python_of(page)],
    ids=lambda page: page.name,
)
def test_the_manuals_python_runs(tmp_path, page):
    shutil.copy(build("examples/calc"), tmp_path / "calc.wasm")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text(python_of(page))
    promised = re.findall(r"^ *print\(.*\)  # (.*)", python_of(page), re.MULTILINE)
    assert run("page.py", tmp_path).splitlines() == promised != []
