import os
import signal
import subprocess

import pytest
import wasmpi
from support import ROOT, TARGET, WORKER, build

os.environ.setdefault("WASMPI_WORKER", str(WORKER))
os.environ["WASMPI_CODE_CACHE"] = str(TARGET / "code-cache")
# A shell starts its background jobs with Ctrl-C ignored, which the scripts under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", params=["embedded", "mpiexec"])
def launcher(request):
    return request.param


@pytest.fixture(scope="session")
def exe(launcher):
    executor = wasmpi.Executor(2, launcher=launcher, oversubscribe=True)
    yield executor
    executor.shutdown(cancel_futures=True)


@pytest.fixture
def own_exe(launcher):
    executor = wasmpi.Executor(2, launcher=launcher, oversubscribe=True)
    yield executor
    executor.shutdown(cancel_futures=True)


@pytest.fixture(scope="session")
def guest(exe):
    return exe.load(build("tests/guest"))


@pytest.fixture(scope="session")
def calc(exe):
    return exe.load(build("examples/calc"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def four_gpus(tmp_path_factory, monkeypatch):
    """Gives the processes that a test starts a stand-in for NVML."""
    folder = tmp_path_factory.mktemp("nvml")
    library = folder / "libnvidia-ml.so.1"
    subprocess.check_call(
        ["cc", "-shared", "-fPIC", ROOT / "tests/stand-ins/nvml.c", "-o", library]
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    monkeypatch.setenv("STAND_IN_GPUS", "4")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
