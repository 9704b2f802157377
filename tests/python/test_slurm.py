"""The package on real Slurm: inside a job, and on the login host with jobs of its own."""

import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from support import ROOT, WORKER, build, wait_until

pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 and "CI" not in os.environ, reason="the testbed needs root"
)


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.state = tempfile.mkdtemp(dir="/var/tmp")

    def __call__(self, *words):
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SLURM_TESTBED_DIR": self.state}
        script = ROOT / "tests/slurm-testbed"
        return subprocess.check_output([script, *words], env=env, cwd=self.folder, text=True)

    def install_worker(self):
        shutil.copy(WORKER, f"{self.state}/bin")


@pytest.fixture
def testbed(tmp_path):
    cluster = Cluster(tmp_path)
    cluster("up")
    yield cluster
    cluster("down")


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


def test_the_wheel_alone_fills_a_slurm_job_and_the_worker_spans_it(testbed, tmp_path):
    shutil.copy(build("examples/calc"), tmp_path / "calc.wasm")
    job = ["run", "salloc", "-Q", "-pall", "-N3", "-n3", sys.executable, "-c", JOB]
    assert testbed(*job) == "srun node01 node02 node03\n499500\nTrue\n"
    testbed.install_worker()
    assert testbed(*job) == "srun node01 node02 node03\n499500\n2.0\n"


NOTEBOOK = """
import pathlib, subprocess, wasmpi
from support import wait_until

def running():
    return sorted(job["id"] for job in exe.info["jobs"] if job["state"] == "running")

def starts():
    return log.read_text().count("held 0")

def queue():
    return subprocess.check_output(["squeue", "-h", "-o%i"], text=True).split()

limit, log = pathlib.Path("limit"), pathlib.Path("log")
limit.write_text("0")
log.touch()
with wasmpi.Executor(job_time="10min", job_arg=["--ntasks=2"], max_jobs=2, idle_timeout=1) as exe:
    assert (exe.info["jobs"], exe.info["workers"], queue()) == ([], 0, [])
    walk = exe.task("guest.wasm", "walk", dirs=[".::/t:rw"], retries=0, seed=1, checkpoint_every=60)
    futures = [exe.submit(walk, steps) for steps in range(1, 7)]
    wait_until(lambda: starts() == 4)
    first, second = running()
    assert (exe.info["workers"], sorted(queue())) == (4, [first, second])

    subprocess.check_call(["scancel", first])
    wait_until(lambda: starts() == 6)
    assert len(running()) == 2 and first not in running() and second in running()
    limit.write_text("9")
    results = [future.result() for future in futures]
    assert sorted(future.report()["attempts"] for future in futures) == [1, 1, 1, 1, 2, 2]

    wait_until(lambda: not exe.info["jobs"] and not queue())
    assert exe.info["workers"] == 0
with wasmpi.Executor(1, launcher="embedded") as here:
    assert results == list(here.map(here.task("guest.wasm", "walk", seed=1), range(1, 7)))
print("done")
"""


def test_an_executor_grows_to_two_jobs_survives_the_loss_of_one_and_shrinks(testbed, tmp_path):
    shutil.copy(build("tests/guest"), tmp_path / "guest.wasm")
    shutil.copy(ROOT / "tests/python/support.py", tmp_path)
    testbed.install_worker()
    assert testbed("run", "timeout", "-sKILL", "150", sys.executable, "-c", NOTEBOOK) == "done\n"
    wait_until(lambda: testbed("run", "squeue", "-h") == "")
