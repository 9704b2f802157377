import array
import collections
import ctypes
import dataclasses
import decimal
import enum
import fractions
import json
import math
import pathlib
import re
import struct

import numpy as np
import pandas as pd
import pytest
import wasmpi
from support import build, command

POINT = {"x": 1.0, "y": 0.5, "label": None}
EVERYTHING = {
    "sizes": (2**32 - 1, -(2**31)),
    "wide": (2**128 - 1, -(2**127)),
    "small": (255, -128, 65535, -32768, 7, -7),
    "letter": "é",
    "flag": True,
    "nested": 3,
    "array": ((1, 2), (3, 4), (5, 6)),
    "single": (1,),
    "by_number": {-1: "a", 2: "🙂"},
    "by_pair": {(1, 2): False},
    "generic": (("a", 1), ("b", [POINT])),
    "tree": {"Add": ({"Scale": {"by": -1, "of": "Zero"}}, {"Number": math.inf})},
    "length": 2.5,
    "marker": None,
    "bytes": b"\0\xff",
}


def assert_is_array(got, wanted, dtype):
    assert type(got) is np.ndarray and got.flags.writeable and got.flags.aligned
    np.testing.assert_array_equal(got, np.asarray(wanted, dtype), strict=True)


def test_every_type_comes_back(guest):
    echoed = guest.echo_everything({**EVERYTHING, "numbers": [-1, 2]})
    assert_is_array(echoed.pop("numbers"), [-1, 2], "i2")
    assert echoed == EVERYTHING
    assert guest.echo_by_list([([1, 2], 0.5)]) == [([1, 2], 0.5)]
    assert guest.echo_raw(struct.pack("d", 2)) == struct.pack("d", 2)


def test_floats_keep_their_bits(guest):
    for value in (math.nan, -0.0, 5e-324, -math.inf, 0.1):
        assert struct.pack("d", guest.echo_f64(value)) == struct.pack("d", value)
    assert guest.echo_point({"x": 0, "y": 0.1})["y"] == float(np.float32(0.1))


def test_objects_stand_for_what_they_hold(guest):
    fields = ["label", "y", "x"]
    for cls in (collections.namedtuple("P", fields), dataclasses.make_dataclass("P", fields)):
        assert guest.echo_point(cls(None, 0.5, 1)) == POINT
    assert guest.echo_point(collections.OrderedDict(y=0.5, x=1)) == POINT
    method = enum.Enum("Method", ["Euler", "Verlet"]).Verlet
    row = guest.row(fractions.Fraction(1, 4), np.int8(-3), pathlib.Path("a"), np.True_, method)
    assert row == "0.25 -3 a true verlet"
    assert guest.row(np.float32(1), 1e6, np.str_("b"), on=False) == "1.0 1000000 b false none"
    assert guest.echo_floats({20, 1, 9}) == [1, 9, 20]
    assert guest.settle({"size": np.array(1)}) == (1, 100, 0.5)
    assert guest.bowl([1], lambda_=2) == guest.bowl([1], **{"lambda": 2}) == 2


LISTS = [
    (0, 1, 2),
    range(3),
    collections.deque([0, 1, 2]),
    array.array("d", [0, 1, 2]),
    array.array("h", [0, 1, 2]),
    (ctypes.c_double * 3)(0, 1, 2),
    memoryview(b"\0x\1x\2")[::2],
    np.arange(3.0),
    np.array([2, 9, 1, 9, 0.0])[::-2],
    np.arange(3, dtype=">f8"),
    np.arange(3, dtype="f2"),
    np.arange(3, dtype=object),
    np.frombuffer(b"x" + np.arange(3.0).tobytes(), offset=1),
    np.ma.array([0, 1, 2]),
]


@pytest.mark.parametrize("numbers", LISTS, ids=range(len(LISTS)))
def test_any_buffer_or_sequence_is_a_list(exe, guest, numbers):
    for value in (numbers, exe.share(numbers)):
        assert guest.echo_floats(value) == [0, 1, 2]
        assert_is_array(guest.echo_array(value), [0, 1, 2], "f8")
        assert_is_array(guest.echo_shorts(value), [0, 1, 2], "u2")
        assert_is_array(guest.echo_grid(value), [0, 1, 2], "f8")


CUBE = np.arange(24.0).reshape(2, 3, 4)
GRIDS = [
    CUBE,
    CUBE.T,
    CUBE[:, ::2, ::-1],
    CUBE.tolist(),
    list(CUBE),
    [pd.DataFrame(plane) for plane in CUBE],
    np.zeros((0, 3), object),
    np.zeros((2, 0, 3)),
    np.array(5.0),
    [],
    np.broadcast_to(1, (2, 2)),
]


@pytest.mark.parametrize("grid", GRIDS, ids=range(len(GRIDS)))
def test_shapes_are_kept(guest, grid):
    assert_is_array(guest.echo_grid(grid), grid, "f8")
    assert_is_array(guest.echo_labels(grid), grid, "i2")


def test_arrays_meet_ndarray_and_nalgebra(guest):
    matrix = CUBE[1]
    assert guest.element(matrix.T, 3, 1) == matrix[1, 3]
    for value in (np.asfortranarray(matrix), matrix.tolist()):
        assert_is_array(guest.echo_ndarray(value), matrix, "f4")
    transposed, rest = guest.through_ndarray(matrix)
    assert_is_array(transposed, matrix.T, "f8")
    assert_is_array(rest, matrix[1:], "f8")
    same, product = guest.through_nalgebra(matrix, [1, 2, 3, 4])
    assert_is_array(same, matrix, "f8")
    assert_is_array(product, matrix @ [1, 2, 3, 4], "f8")
    assert guest.echo_rows(np.eye(2)) == [(1, 0), (0, 1)]
    assert guest.echo_flags(np.eye(1, 2) > 0) == {"v": 1, "dim": [1, 2], "data": [True, False]}
    with pytest.raises(wasmpi.TaskError, match=r"expected 2 axes, found the shape \[2, 3, 4\]"):
        guest.through_ndarray(CUBE)
    with pytest.raises(wasmpi.BadInputError, match="result.*cannot reshape"):
        guest.misshapen()


def test_large_integers_do_not_pass_through_floats(guest):
    large = 2**53 + 1
    for cls in (decimal.Decimal, fractions.Fraction, np.longdouble):
        assert guest.echo_u64(cls(large)) == large
    assert guest.echo_pairs(pd.DataFrame({"id": [large], "x": [1.5]})) == [(large, 1.5)]


def test_numpys_gaps_are_none(exe, guest):
    counts = [np.ma.masked, np.float32("nan"), exe.share(None), np.int8(1)]
    assert guest.echo_columns({"x": [], "name": [], "count": counts})["count"] == [None] * 3 + [1]


def test_a_shared_value_may_be_a_row(exe, guest):
    assert_is_array(guest.echo_grid([exe.share([1, 2]), [3, exe.share(4)]]), [[1, 2], [3, 4]], "f8")


def test_arguments_are_copied_at_submission(exe, guest):
    numbers = np.zeros(100_000)
    shared = exe.share(numbers)
    futures = [
        exe.submit(guest.dot, value, exe.submit(guest.echo_floats, numbers + 1))
        for value in (numbers, shared)
    ]
    numbers += 1
    assert [future.result() for future in futures] == [0, 0]


def test_a_seeded_call_is_the_same_from_the_command_and_shared(exe, guest):
    random = guest.random_for.options(seed=7)
    maps = [{"a": {1: 0.1}}]
    words = [
        "run",
        build("tests/guest"),
        "random_for",
        json.dumps(maps),
        "--seed=7",
        "--launcher=embedded",
    ]
    assert (
        random(maps)
        == random(exe.share(maps))
        == random([exe.share(maps[0])])
        == int(command(*words))
    )


ENDLESS = {"Scale": {"by": 1}}
ENDLESS["Scale"]["of"] = ENDLESS
WRONG = [
    ("echo_points", [POINT, {**POINT, "y": "a"}], "`value[1].y`: expected f32, found 'a'"),
    ("echo_point", {"x": 1}, "missing field `y`"),
    ("echo_point", {**POINT, "z": 1}, 'unknown field "z"'),
    ("echo_point", {**POINT, "y": 1e300}, "out of range for f32"),
    ("echo_point", {1: 2}, "a dict with the key 1"),
    ("echo_point", (1, 2), "2 elements and not 3"),
    ("echo_u8", 256, "256 is out of range for u8"),
    ("echo_u8", True, "expected u8, found True"),
    ("echo_u8", None, "expected u8, found None"),
    ("echo_u64", 1.5, "expected u64, found the float 1.5"),
    ("echo_u64", 2.0**60, "expected u64, found the float"),
    ("echo_u64", 10**5000, "out of range for u64"),
    ("echo_f64", 1j, "found a value of type `complex`"),
    ("echo_f64", "NaN", "found 'NaN'"),
    ("echo_f64", np.zeros(2), "found an array of float64 with the shape (2,)"),
    ("echo_string", "\ud800", "surrogates"),
    ("echo_string", b"a", "type `bytes`"),
    ("echo_bytes", "a", "expected Bytes, found 'a'"),
    ("echo_floats", iter([1]), "make a list of it"),
    ("echo_floats", np.ma.array([1, 2], mask=[0, 1]), "`value[1]`: expected f64, found None"),
    ("echo_floats", np.array([1], "M8[ns]"), "datetime64"),
    ("echo_array", np.eye(2), "found an array of f64 with the shape [2, 2]"),
    ("echo_array", np.array([1j]), "`value[0]`"),
    ("echo_shorts", np.array([1, -1]), "`value[1]`: -1 is out of range for u16"),
    ("echo_grid", [[1, 2], [3]], "`value[1]`: expected 2 elements"),
    ("echo_grid", [[1], 2], "not all nested to the same depth"),
    ("echo_grid", {"shape": [3], "data": [1]}, "do not fill the shape [3]"),
    ("echo_ndarray", CUBE, "of 2 dimensions"),
    ("echo_f64", np.clongdouble(1), "expected f64"),
    ("echo_floats", np.float64, "expected"),
    ("echo_floats", 1j, "type `complex`"),
    ("echo_floats", b"12345678", "numpy.frombuffer"),
    ("echo_rows", [{1, 2}], "type `set`"),
    ("echo_grid", [{5: 1.0}], "type `dict`"),
    ("echo_ndarray", [np.ma.array([1, 2], mask=[0, 1])], "found None"),
    ("echo_u64", 2.0**53, "found the float"),
    ("echo_expr", "One", 'no variant "One"'),
    ("echo_expr", ENDLESS, "levels deep"),
]


@pytest.mark.parametrize(("task", "value", "text"), WRONG, ids=range(len(WRONG)))
def test_a_wrong_argument_is_named(guest, task, value, text):
    with pytest.raises(wasmpi.BadInputError, match=re.escape(text)) as caught:
        guest[task](value)
    assert "argument `value" in str(caught.value)


def test_arguments_are_counted_and_named(calc):
    for args, kwargs, text in [
        ((1, 2, 3), {}, "expected 2 arguments, found 3"),
        ((1,), {}, "missing argument `b`"),
        ((1, 2), {"a": 1}, "`a` is given twice"),
        ((1, 2), {"timeout": 1}, 'unknown argument "timeout"'),
    ]:
        with pytest.raises(wasmpi.BadInputError, match=text):
            calc.divide(*args, **kwargs)


def test_ctrl_c_inside_a_value_is_not_taken_for_its_fault(exe, guest):
    class Interrupted:
        def __array__(self, *args, **kwargs):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        exe.submit(guest.echo_array, Interrupted())
