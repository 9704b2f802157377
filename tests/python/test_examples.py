"""The examples and the manual's Python, and the package across a Slurm job."""

import os
import re
import shutil
import subprocess
import sys
import tempfile

import pytest
from support import ROOT, WORKER, build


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


JOB = """
import wasmpi

with wasmpi.Executor() as exe:
    print(exe.info["launcher"], *sorted({rank["host"] for rank in exe.info["ranks"]}))
    calc = exe.load("calc.wasm")
    print(sum(exe.map(calc.calc, range(1000))))
    try:
        print(calc.mean.options(ranks=3)(1))
    except wasmpi.BadInputError as error:
        print("wasmpi-worker" in str(error))
"""


@pytest.mark.skipif(os.geteuid() != 0 and "CI" not in os.environ, reason="the testbed needs root")
def test_the_wheel_alone_fills_a_slurm_job_and_the_worker_spans_it(tmp_path):
    shutil.copy(build("examples/calc"), tmp_path / "calc.wasm")
    state = tempfile.mkdtemp(dir="/var/tmp")
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SLURM_TESTBED_DIR": state}

    def testbed(*words):
        script = ROOT / "tests/slurm-testbed"
        return subprocess.check_output([script, *words], env=env, cwd=tmp_path, text=True)

    job = ["run", "salloc", "-Q", "-pall", "-N3", "-n3", sys.executable, "-c", JOB]
    testbed("up")
    try:
        assert testbed(*job) == "srun node01 node02 node03\n499500\nTrue\n"
        shutil.copy(WORKER, f"{state}/bin")
        assert testbed(*job) == "srun node01 node02 node03\n499500\n2.0\n"
    finally:
        testbed("down")
