"""The command with files that numpy writes and reads."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from support import run, sweep

pytestmark = pytest.mark.usefixtures("here")
CUBE = np.arange(24).reshape(2, 3, 4)


def through(task, array, *flags):
    np.save("in.npy", array)
    assert run(task, "@in.npy", "-o", "out.npy", *flags).ok() == []
    return np.load("out.npy")


def assert_same(got, wanted, dtype):
    np.testing.assert_array_equal(got, np.asarray(wanted, dtype), strict=True)


@pytest.mark.parametrize("code", "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8".split())
def test_any_number_type_in_either_order_and_byte_order(code):
    for byte_order, order in ["<C", ">F"]:
        assert_same(through("echo_grid", CUBE.astype(byte_order + code, order)), CUBE, "f8")
    assert_same(through("echo_labels", CUBE.astype(code, "F")), CUBE, "i2")


@pytest.mark.parametrize(
    ("task", "array", "dtype"),
    [
        ("echo_floats", [0.1, np.nan, -np.inf], "f8"),
        ("echo_array", [0.1, np.nan], "f8"),
        ("echo_array", [], "f8"),
        ("echo_shorts", [True, False], "u2"),
        ("echo_lists", CUBE[0], "f8"),
        ("echo_rows", [[1, -2], [3, 4], [5, 6]], "i4"),
        ("echo_ndarray", CUBE[1].T, "f4"),
        ("echo_flags", CUBE % 2 == 0, "?"),
        ("echo_grid", np.zeros((3, 0, 2)), "f8"),
        ("echo_grid", 2.5, "f8"),
        ("echo_usize", 7, "u4"),
        ("echo_u64", 2**64 - 1, "u8"),
    ],
)
def test_any_list_or_array_type(task, array, dtype):
    assert_same(through(task, array), array, dtype)


def test_gathered_results_gain_an_axis():
    assert_same(through("echo_grid", CUBE, "--ranks=2", "--gather"), [CUBE, CUBE], "f8")


def test_later_versions_and_any_name_are_read():
    for version in [(2, 0), (3, 0)]:
        with open("mesh", "wb") as file:
            np.lib.format.write_array(file, CUBE[0], version)
        lines = sweep("element", "--set=grid=@mesh", "--set=row=2", "--range=0..2").ok()
        assert [line["result"] for line in lines] == [8, 9]


def test_bytes_and_json_keep_their_meaning():
    np.save("in.npy", CUBE)
    assert bytes(run("echo_bytes", "@in.npy").ok()[0]) == Path("in.npy").read_bytes()
    for name in ["in.npy", "in.parquet", "in.jsonl", "in.csv"]:
        Path(name).write_text("[1, 2]")
        assert run("echo_floats", f"@{name}").ok() == [[1, 2]]


@pytest.mark.parametrize(
    ("task", "array", "why"),
    [
        ("echo_ndarray", [[0.5, 0.1]], "0.1 is not exactly an f32"),
        ("echo_floats", [2**53 + 1], "not exactly an f64"),
        ("echo_labels", [1.5], "found the float 1.5"),
        ("echo_shorts", [1, -1], "`value[1]`: -1 is out of range"),
        ("echo_floats", CUBE[0], "the shape [3, 4]"),
        ("echo_ndarray", CUBE, "of 2 dimensions"),
        ("echo_rows", CUBE[0], "the shape [4]"),
        ("echo_floats", np.array([1, None]), "Python objects"),
        ("echo_floats", [1j], "complex"),
        ("echo_floats", ["a"], "holds `U1`"),
        ("echo_floats", np.zeros(1, [("x", "f8")]), "named fields"),
        ("echo_lists", np.zeros((10**12, 0)), "lists may be empty"),
    ],
)
def test_a_wrong_array_is_refused(task, array, why):
    np.save("in.npy", array)
    run(task, "@in.npy", memory=1 << 30).fails(2, "in.npy", "`value", why)


def test_a_damaged_file_is_refused():
    whole = io.BytesIO()
    np.save(whole, CUBE)
    whole = whole.getvalue()
    boastful = whole.replace(
        b"(2, 3, 4), }" + b" " * 20, b"(2000000000, 30000000000, 4), }".ljust(32)
    )
    archive = io.BytesIO()
    np.savez(archive, CUBE)
    cut = [(whole[:end], "cut short") for end in [3, 7, 9, 50, len(whole) - 1]]
    for contents, why in [
        *cut,
        (b"", "empty"),
        (boastful, "cut short"),
        (whole + whole, "one array"),
        (whole.replace(b"shape", b"shade"), "header is damaged"),
        (archive.getvalue(), ".npz"),
    ]:
        Path("in.npy").write_bytes(contents)
        run("echo_grid", "@in.npy", memory=1 << 30).fails(2, "in.npy", "`value`", why)


def test_an_array_that_grows_too_large_as_its_type_is_refused():
    for size, why in [(300_000_000, "more than 2 GiB"), (100_000_000, "memory allocation failed")]:
        np.lib.format.open_memmap("in.npy", "w+", "u1", (size,))
        run("echo_floats", "@in.npy", memory=size + (600 << 20)).fails(2, "in.npy", "`value", why)


def test_a_result_that_is_no_array_is_not_lost():
    Path("out.npy").write_text("earlier")
    run("echo_string", "a", "-o", "out.npy").fails(2, "only numbers")
    run("echo_f64", "1", "-o", "out.parquet").fails(2, "does not write")
    run("echo_f64", "1", "-o", "out.npy/x.npy").fails(2, "cannot write")
    run("misshapen", "-o", "out.npy").fails(2, "shape [2, 2]")
    ran = run("echo_lists", "[[1],[2,3]]", "-o", "out.npy")
    ran.fails(2, "result[1]", "has gone to stdout")
    assert (json.loads(ran.stdout), Path("out.npy").read_text()) == ([[1], [2, 3]], "earlier")
    run("echo_string", "a", "-o", "out.json").ok()
    assert Path("out.json").read_text() == '"a"\n'
