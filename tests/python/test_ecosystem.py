"""Real libraries that take an executor, and real frames."""

import pickle
import threading
import warnings

import dask
import emcee
import joblib
import numpy as np
import pandas as pd
import pytest
import wasmpi
from scipy import optimize
from support import DEADLINE, wait_until
from wasmpi.joblib import Backend


def test_emcee_samples_as_it_does_without_a_pool(exe, guest):
    def chain(function, pool):
        sampler = emcee.EnsembleSampler(8, 2, function, args=[3.0], pool=pool)
        sampler.random_state = np.random.RandomState(1).get_state()
        sampler.run_mcmc(np.random.default_rng(1).normal(size=(8, 2)), 50)
        return sampler.get_chain()

    native = chain(lambda x, mean: -0.5 * np.sum((x - mean) ** 2), None)
    np.testing.assert_array_equal(chain(guest.log_normal, exe), native)


def test_scipy_finds_the_minimum(exe, guest):
    common = {"args": (0.5,), "workers": exe.map}
    found = [
        optimize.differential_evolution(
            guest.bowl, [(-2, 2)] * 2, updating="deferred", maxiter=9, rng=1, **common
        ).x,
        optimize.brute(guest.bowl, [(-2, 2)] * 2, Ns=9, finish=None, **common),
        optimize.minimize(guest.bowl, [0, 0], (0.5,), "L-BFGS-B", options={"workers": exe.map}).x,
    ]
    np.testing.assert_allclose(found, 0.5, atol=1e-4)


def test_joblib_runs_its_loop_on_the_pool(exe, calc):
    loop = joblib.Parallel(backend=Backend(exe))
    assert loop(joblib.delayed(calc.divide)(i, b=2) for i in range(200)) == [
        i / 2 for i in range(200)
    ]
    with joblib.parallel_config(backend=Backend(exe)), pytest.raises(wasmpi.TaskError):
        joblib.Parallel(n_jobs=2)(joblib.delayed(calc.divide)(1, i) for i in range(3))
    with pytest.raises(TypeError, match="wasmpi.joblib.Backend"):
        pickle.dumps(calc.divide)


def test_dask_runs_its_graph(exe, calc):
    total = dask.delayed(calc.sum)([dask.delayed(calc.calc)(i) for i in range(9)])
    assert total.compute(scheduler=exe) == 36


def test_a_frame_goes_in_and_out_by_rows_and_by_columns(exe, guest, calc):
    rows = pd.DataFrame({"x": [1.0, np.nan], "y": [0.5, 2.0], "label": ["a", None]})
    pd.testing.assert_frame_equal(pd.DataFrame(guest.echo_points(rows)), rows)
    for inputs in (rows.itertuples(index=False), (row for _, row in rows.iterrows())):
        pd.testing.assert_frame_equal(pd.DataFrame(exe.map(guest.echo_point, inputs)), rows)
    assert list(exe.map(calc.divide, rows.y, rows.y)) == [1, 1]
    np.testing.assert_array_equal(guest.echo_grid(rows[["x", "y"]]), [[1, 0.5], [np.nan, 2]])

    columns = pd.DataFrame({"name": ["a", "b"], "x": [1.0, np.nan], "count": [1, None]})
    for frame in (columns, columns.astype({"count": "Int64", "name": "category"})):
        echoed = pd.DataFrame(guest.echo_columns(frame))
        pd.testing.assert_frame_equal(echoed[columns.columns], columns)


def test_a_python_function_does_not_run_silently(own_exe):
    def square(x):
        return x * x

    with pytest.warns(wasmpi.LocalCallWarning, match="square` is a Python function") as caught:
        assert list(own_exe.map(square, range(4))) == [0, 1, 4, 9]
    assert len(caught) == 1


def test_a_long_python_function_is_warned_of_while_it_runs(own_exe):
    release = threading.Event()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        future = own_exe.submit(release.wait, DEADLINE)
        wait_until(lambda: caught)
        release.set()
    assert future.result() and caught[0].category is wasmpi.LocalCallWarning


def test_a_python_function_may_call_tasks_until_it_ends(own_exe, calc):
    double = own_exe.task(calc, "sum")
    release = threading.Event()
    future = own_exe.submit(lambda: double([1]) + release.wait(DEADLINE) + double([1]))
    own_exe.shutdown(wait=False)
    release.set()
    assert future.result() == 3
