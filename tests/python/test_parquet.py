"""Sweeps with files that pandas, polars and pyarrow write and read."""

import datetime
import decimal
import json
import random
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import COMMAND, DEADLINE, ROOT, Ran, build, command, run, sweep, wait_until

pytestmark = pytest.mark.usefixtures("here")

WRITERS = {
    "pandas": lambda columns: pd.DataFrame(columns).to_parquet("in.parquet"),
    "polars": lambda columns: pl.DataFrame(columns).write_parquet("in.parquet"),
    "pyarrow": lambda columns: write(columns),
    "pyarrow in small parts": lambda columns: write(
        columns, row_group_size=2, data_page_size=1, data_page_version="2.0", compression="gzip"
    ),
}
EVERYTHING = {
    "sizes": [1, -2],
    "wide": [2**128 - 1, -(2**127)],
    "small": [255, -128, 65535, -32768, 2**32 - 1, -(2**31)],
    "letter": "é",
    "flag": True,
    "nested": 3,
    "array": [[1, 2], [3, 4], [5, 6]],
    "single": [7],
    "by_number": {"-1": "a", "2": ""},
    "by_pair": [[[1, 2], True]],
    "generic": [["a", 1], ["b", [{"x": 0.1, "y": 0.5, "label": None}]]],
    "tree": {"Add": ["Zero", {"Number": 1.5}]},
    "length": 2.5,
    "marker": None,
    "bytes": [0, 255],
    "numbers": [-1, 300],
}


def write(columns, **options):
    pq.write_table(pa.table(columns), "in.parquet", **options)


def results(task, *words):
    return [line["result"] for line in sweep(task, *words).ok()]


def test_a_sweep_is_mended_and_only_its_failed_rows_run_again():
    mesh = np.asfortranarray(np.arange(6.0).reshape(2, 3) / 7)
    np.save("mesh.npy", mesh)
    rows = pd.DataFrame({"factor": range(40), "sample": [f"s{row}" for row in range(40)]})
    rows.to_parquet("in.parquet")
    source = ROOT / "tests/guest/scan.c"
    marks = Path("marks")
    marks.mkdir()

    def scan(*flags):
        words = [
            "in.parquet",
            "--set=mesh=@mesh.npy",
            "-o",
            "out.parquet",
            "--cache=kept",
            "--dir=marks::/t:rw",
        ]
        return Ran("map", "scan.wasm", "scale", *words, "--fail-on-nan", "--timeout=2s", *flags)

    command("cc", "-O2", "-gdwarf-4", source, "-o", "scan.wasm")
    scan().fails(1, "38 done, 0 cached, 2 failed")
    errors = pd.read_parquet("out.parquet").error.dropna()
    line = source.read_text().partition("the endless loop")[0].count("\n") + 1
    assert list(errors.index) == [7, 11]
    assert errors[7] == "task: `result.field.data[4]` is NaN"
    assert errors[11].startswith("timeout: stopped at its time limit of 2s\n    in relax at ")
    assert f"scan.c:{line}\n" in errors[11] + "\n"

    for mark in marks.iterdir():
        mark.unlink()
    command("cc", "-O2", "-DMENDED", source, "-o", "scan.wasm")
    [old] = json.loads(command("cache", "list", "kept", "--json"))["tasks"]
    scan("--reuse", old["module"]).fails(0, "2 done, 0 cached, 38 reused, 0 failed")
    assert sorted(int(mark.name) for mark in marks.iterdir()) == [7, 11]
    out = pd.read_parquet("out.parquet")
    assert list(out.columns) == ["factor", "sample", "mesh", "field", "total", "error"]
    pd.testing.assert_frame_equal(out[["factor", "sample"]], rows)
    assert out.error.isna().all() and (out.mesh == "@mesh.npy").all()
    for factor, field in zip(out.factor, out.field, strict=True):
        np.testing.assert_array_equal(
            field["data"].reshape(field["shape"]), factor * mesh, strict=True
        )


@pytest.mark.parametrize("writer", WRITERS)
def test_what_each_library_writes_is_read(writer):
    write_with = WRITERS[writer]
    write_with(
        {
            "Time Step": [0.1, 2.0, -1e300],
            "count": [1, -(2**63), 3],
            "name": ["é", "", "=a,\n"],
            "on": [True, False, True],
            "method": ["Euler", None, "Verlet"],
        }
    )
    wanted = ["0.1 1 é true euler", f"2.0 {-(2**63)}  false none", "-1e300 3 =a,\n true verlet"]
    assert results("row", "in.parquet") == wanted
    points = [[{"x": 1.0, "y": 0.5, "label": None}, {"x": 2.0, "y": 3.0, "label": "a"}], []] * 3
    for task, values in [
        ("echo_points", points),
        ("echo_lists", [[[1.0], [], [2.0, 3.0]], [], [[]]]),
        ("echo_rows", [[[1, 2]], [[3, 4], [5, 6]]]),
    ]:
        write_with({"value": values})
        assert results(task, "in.parquet") == values
    write_with({"value": [np.array([1, np.nan]), np.array([2.0])]})
    assert results("echo_array", "in.parquet") == [[1, "NaN"], [2]]
    write_with({"value": [[[1.0, 2.0], [3.0, 4.0]]]})
    assert results("echo_grid", "in.parquet") == [{"shape": [2, 2], "data": [1, 2, 3, 4]}]


def test_long_and_ragged_lists_cross_pages_and_row_groups():
    draw = random.Random(1)
    values = [
        [[draw.random()] * draw.choice([0, 1, 900]) for _ in range(draw.randrange(4))]
        for _ in range(700)
    ]
    write({"value": values}, row_group_size=300, data_page_size=4096, compression="lz4")
    sweep("echo_lists", "in.parquet", "-o", "out.parquet").ok()
    out = pq.read_table("out.parquet").to_pydict()
    assert out["value"] == out["result"] == values


def test_numbers_convert_as_in_a_table_and_a_bad_row_is_named():
    frame = pd.DataFrame(
        {"value": [3, None, 2.5, 300], "kind": pd.Categorical([*"abab"])}, index=[9, 8, 7, 7]
    )
    frame.to_parquet("in.parquet")
    ran = sweep("echo_u8", "in.parquet", "-o", "out.parquet")
    ran.fails(1, "does not take `kind`\n")
    out = pq.read_table("out.parquet").to_pydict()
    assert (out["value"], out["result"]) == ([3, None, 2.5, 300], [3, None, None, None])
    for error, why in zip(
        out["error"][1:], ["row 2: ", "the float 2.5", "out of range"], strict=True
    ):
        assert why in error and "`value`" in error
    sweep("label", "in.parquet").fails(2, "in.parquet", "no column for `temp`, `name`")
    sweep("echo_u8", "in.parquet", "--set=value=1").fails(2, "keep one")
    sweep("echo_u8", "in.parquet", "--comment=#").fails(2, "this is Parquet")
    sweep("echo_u8", "in.parquet", "-o", "in.parquet").fails(2, "same file")


def test_other_columns_keep_their_values():
    kept = {
        "value": pa.array([1], pa.uint8()),
        "big": pa.array([2**64 - 1], pa.uint64()),
        "narrow": pa.array([-0.5], pa.float32()),
        "blob": [b"\0\xff"],
        "nested": [{"a": [None, 1], "b": {"c": "d"}}],
        "error": [0.25],
    }
    as_text = {
        "time": ([datetime.datetime(1969, 12, 31, 23, 59, 58, 500000)], "1969-12-31T23:59:58.5"),
        "utc": (
            pa.array([10**18 + 1], pa.timestamp("ns", "UTC")),
            "2001-09-09T01:46:40.000000001Z",
        ),
        "day": ([datetime.date(2024, 2, 29)], "2024-02-29"),
        "hour": ([datetime.time(1, 2, 3)], "01:02:03"),
        "price": ([decimal.Decimal("-0.05")], "-0.05"),
    }
    write(kept | {name: column for name, (column, _) in as_text.items()})
    sweep("echo_u8", "in.parquet", "-o", "out.parquet").ok()
    out = pq.read_table("out.parquet")
    assert out.select(range(len(kept))).rename_columns(list(kept)) == pa.table(kept)
    assert out.select(list(as_text)).to_pylist() == [
        {name: text for name, (_, text) in as_text.items()}
    ]
    sweep("echo_u8", "in.parquet", "-o", "out.csv").ok()
    assert list(pd.read_csv("out.csv").columns) == out.column_names
    words = Ran("map", build("tests/command"), "main", "in.parquet", "--", "{big}", "{day}").ok()
    assert words[0]["result"]["stdout"] == f'["main", "{2**64 - 1}", "2024-02-29"]\n'


def test_each_library_reads_our_types():
    Path("in.csv").write_text("x;note;note\n1,5;a;b\nNaN;;\nwrong;c;d\n")
    sweep("echo_point", "in.csv", "--grid=y=2", "-o", "out.parquet").fails(1)
    types = {"x": pa.float64(), "note": pa.string(), "note.2": pa.string(), "y": pa.float32()}
    types |= {
        "result.x": pa.float64(),
        "result.y": pa.float32(),
        "label": pa.string(),
        "error": pa.string(),
    }
    assert pq.read_schema("out.parquet") == pa.schema(types)
    out = pl.read_parquet("out.parquet")
    assert out["result.x"].is_nan().to_list() == out["x"].is_nan().to_list() == [False, True, None]
    assert (out["x"][0], out["y"].to_list(), out["label"].null_count()) == (1.5, [2, 2, 2], 3)
    assert pd.read_parquet("out.parquet")["result.y"].dtype == np.float32


def test_every_type_is_written_and_read_again():
    Path("in.jsonl").write_text(json.dumps(EVERYTHING))
    sweep("echo_everything", "in.jsonl", "-o", "out.parquet").ok()
    [row] = pq.read_table("out.parquet").to_pylist()
    assert list(row["result.small"].values()) == EVERYTHING["small"]
    assert (row["result.bytes"], row["result.array"]) == (b"\0\xff", EVERYTHING["array"])
    assert row["result.by_number"] == [(-1, "a"), (2, "")]
    assert json.loads(row["result.tree"]) == EVERYTHING["tree"]
    assert len(pd.read_parquet("out.parquet")) == len(pl.read_parquet("out.parquet")) == 1
    assert results("echo_everything", "out.parquet") == [EVERYTHING]


def test_no_rows_make_a_valid_file():
    write({"value": pa.array([], pa.int64())})
    sweep("noop", "in.parquet", "-o", "out.parquet").ok()
    assert pd.read_parquet("out.parquet").shape == (0, 3)
    assert pl.read_parquet("out.parquet").shape == (0, 3)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_file_is_valid_after_a_signal(how):
    def rows():
        try:
            return pq.read_metadata("out.parquet").num_rows
        except (OSError, pa.ArrowException):
            return 0

    words = [
        "map",
        build("tests/guest"),
        "echo_u64",
        "-",
        "-o",
        "out.parquet",
        "--report=report",
        "--launcher=embedded",
    ]
    with subprocess.Popen([COMMAND, *words], stdin=subprocess.PIPE, text=True) as child:
        child.stdin.write("".join(f"[{row}]\n" for row in range(100)))
        child.stdin.flush()
        if how == signal.SIGKILL:
            wait_until(lambda: rows() == 100)
        else:
            wait_until(
                lambda: Path("report").exists() and Path("report").read_text().count("\n") == 101
            )
        child.send_signal(how)
        child.wait(DEADLINE)
    assert list(pd.read_parquet("out.parquet").result) == list(range(100))
    run("echo_floats", "@out.parquet").fails(0, "has not finished")


def test_a_bad_file_is_refused_under_a_cap_on_memory():
    def refused(contents, *why):
        Path("in.parquet").write_bytes(contents)
        for ran in [
            sweep("echo_floats", "in.parquet", memory=2 << 30),
            run("echo_lists", "@in.parquet", memory=2 << 30),
        ]:
            ran.fails(2, "in.parquet", *why)

    write({"value": [np.arange(1000.0)] * 3}, compression="brotli")
    whole = Path("in.parquet").read_bytes()
    refused(whole, "column `value`", "snappy")
    refused(whole[:-1], "cut short")
    refused(whole[:-8] + b"\xff\xff\xff\x7fPAR1", "cut short")
    refused(b"", "Parquet")

    write({"value": [np.zeros(17_000_000)]})
    assert Path("in.parquet").stat().st_size < 100_000
    refused(Path("in.parquet").read_bytes(), "column `value`", "at most 128 MiB")

    # A page that claims to expand to 2 GiB. Its header grows over the start of its data.
    write({"value": [np.arange(1000.0)] * 9}, use_dictionary=False, data_page_size=1)
    whole = Path("in.parquet").read_bytes()
    start, claimed = re.match(rb"(?s)(PAR1\x15.\x15)([\x80-\xff]*.)", whole).groups()
    header = start + b"\xfe\xff\xff\xff\x0f"
    rest = whole[len(start + claimed) :]
    refused(header + rest[:500] + rest[505 - len(claimed) :], "column `value`", "memory")


def test_no_damage_crashes_the_command():
    write({"value": [[{"x": 1.0, "y": 2.0, "label": "a"}] * 3, []] * 5}, compression="none")
    whole = Path("in.parquet").read_bytes()
    draw = random.Random(2)
    statuses = set()
    for _ in range(60):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[draw.randrange(5, len(whole) * 2 // 3)] = draw.choice([0, 1, 0x7F, 0xFF])
        Path("in.parquet").write_bytes(damaged)
        ran = sweep("echo_points", "in.parquet")
        assert "panicked" not in ran.stderr
        statuses.add(ran.status)
    assert 2 in statuses and statuses <= {0, 1, 2}


@pytest.mark.parametrize("name", ["scan.jsonl", "scan.parquet"])
def test_a_sweeps_output_is_a_list_argument(name):
    flags = ["-o", name] + ["--with-arguments"] * name.endswith("l")
    sweep("echo_f64", "--grid=value=1,NaN,3", *flags).ok()
    assert run("echo_array", f"@{name}").ok() == [[1, "NaN", 3]]
    sweep("echo_floats", "--grid=value=[1,2],[3,4]", *flags).ok()
    assert run("element", f"@{name}", "1", "0").ok() == [3]
    sweep("echo_point", "--grid=x=1,2", "--set=y=3", *flags).ok()
    points = [{"x": x, "y": 3, "label": None} for x in [1, 2]]
    assert results("echo_points", f"--grid=value=@{name}") == [points]
    run("echo_floats", f"@{name}").fails(2, name, "`value")

    # A struct's fields come from the inputs too.
    sweep("bowl", "--set=x=[1]", "--grid=centre=2,4", *flags).ok()
    assert run("sum_of_products", f"@{name}").ok() == [2 * 1 + 4 * 9]

    sweep("panics", "--grid=value=1,-1,2", *flags).fails(1)
    run("echo_floats", f"@{name}").fails(2, name, "has failed", "not positive")


def test_a_list_is_never_silently_other_than_the_results():
    write({"size": [5, 6], "result": [-1.0, -2.0], "error": ["5%", ""]})
    assert run("echo_floats", "@in.parquet").ok() == [[-1, -2]]
    sweep("size_alone", "in.parquet", "-o", "out.parquet").ok()
    run("echo_floats", "@out.parquet").fails(2, "its results are structs")
    sweep("echo_f64", "--range=0..3", "-o", "out.parquet").ok()
    assert run("echo_floats", "@out.parquet").stderr == ""
    sweep("echo_f64", "--range=0..3", "--unordered", "-o", "out.parquet").ok()
    run("echo_floats", "@out.parquet").fails(0, "--unordered")
    sweep("bowl", "--set=x=[1]", "--grid=centre=2,4", "-o", "out.jsonl").ok()
    run("sum_of_products", "@out.jsonl").fails(2, "no `centre`", "--with-arguments")


def test_a_frames_named_index_is_a_column():
    for index in [pd.RangeIndex(5, 0, -2, name="centre"), pd.Index([5.0, 3.0, 1.0], name="centre")]:
        pd.DataFrame({"x": [[0.0]] * 3}, index).to_parquet("in.parquet", row_group_size=2)
        sweep("bowl", "in.parquet", "-o", "out.parquet").ok()
        out = pd.read_parquet("out.parquet")
        assert (list(out.centre), list(out.result)) == ([5, 3, 1], [25, 9, 1])


def test_json_lines_are_taken_in_the_order_of_their_indices():
    Path("scan").write_text(
        '{"index":3,"result":30}\n{"index":0,"result":0}\n{"index":1,"result":10}\n'
    )
    ran = run("echo_floats", "@scan")
    assert ran.ok() == [[0, 10, 30]] and "no row with index 2" in ran.stderr
    Path("scan").write_text('{"index":0,"result":0}\n{"index":1,"resu')
    run("echo_floats", "@scan").fails(2, "scan", "cut short")


def test_sparks_timestamps_keep_their_dates_in_any_century():
    dates = [datetime.datetime(9999, 12, 31, 1, 2, 3), datetime.datetime(1600, 1, 1)]
    write({"value": dates}, use_deprecated_int96_timestamps=True)
    read = results("echo_string", "in.parquet")
    assert [datetime.datetime.fromisoformat(text) for text in read] == dates
