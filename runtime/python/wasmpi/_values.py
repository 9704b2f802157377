"""Objects of any class as the plain ones that the native encoder knows.

numpy and pandas are never imported to look at a value: whoever has one of theirs has done that.
"""

import concurrent.futures
import contextlib
import copy
import dataclasses
import enum
import numbers
import os
import sys
from collections.abc import ItemsView, Iterator, KeysView, Mapping, Sequence, ValuesView
from typing import Any, Literal

Wanted = Literal["scalar", "variant", "record", "records", "list", "tuple", "array", "ndarray"]

_PLAIN = (type(None), bool, int, float, str, bytes, bytearray)


def simplify(value: Any, wanted: Wanted) -> Any:
    """An object one step closer to a plain one, or `NotImplemented` if it can be no such thing."""
    if type(value) in _PLAIN:
        return NotImplemented
    if isinstance(value, concurrent.futures.Future):
        return _refuse_future(value)
    if _is(value, "pandas", "DataFrame", "Series", "Index"):
        return _of_pandas(value, wanted)
    if _is(value, "numpy", "ndarray", "generic"):
        return _of_numpy(value, wanted)
    if isinstance(value, enum.Enum):
        return value.name if wanted == "variant" else value.value
    if wanted in ("scalar", "variant"):
        is_mapping = isinstance(value, Mapping) and type(value) is not dict
        return dict(value) if is_mapping else _as_scalar(value)
    return _as_collection(value, wanted)


def is_missing(value: Any, is_nan_missing: bool) -> bool:
    """Whether it is what numpy or pandas has in the place of a value."""
    if _is(value, "numpy", "floating"):
        return is_nan_missing and bool(value != value)
    return type(value).__name__ in ("NAType", "MaskedConstant")


def as_row(value: Any) -> Any:
    """An element of nested lists as a list if it is a row, and otherwise as it is."""
    if _is(value, "pandas", "DataFrame", "Series", "Index"):
        return as_row(_of_pandas(value, "list"))
    if _is(value, "numpy", "ndarray"):
        is_row = value.ndim > 0 and value.dtype.kind not in "mM" and not value.dtype.names
        return value.tolist() if is_row else value
    is_row = isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)
    return list(value) if is_row else value


def describe(value: object) -> str:
    """What a message calls a value that is of the wrong kind."""
    if isinstance(value, concurrent.futures.Future):
        return "a future that is not a task's: wait for its result()"
    if isinstance(value, Iterator):
        return "an iterator: make a list of it"
    if type(value) in (type(None), bool, int, float, str):
        text = repr(value[:41] if isinstance(value, str) else value)
        return text if len(text) <= 40 else f"{text[:40]}…"
    if _is(value, "numpy", "ndarray"):
        array: Any = value
        return f"an array of {array.dtype} with the shape {array.shape}"
    return f"a value of type `{type(value).__name__}`"


def snapshot(value: object) -> object:
    """A copy of a value, which later changes to the original do not reach."""
    if isinstance(value, memoryview):
        return (
            memoryview(value.tobytes())
            if (value.format, value.ndim) == ("B", 1)
            else value.tolist()
        )
    return copy.deepcopy(value)


def _is(value: object, package: str, *classes: str) -> bool:
    module = sys.modules.get(package)
    return module is not None and isinstance(value, tuple(getattr(module, c) for c in classes))


def _refuse_future(future: concurrent.futures.Future[Any]) -> Any:
    if future.done() and (error := future.exception()) is not None:
        raise ValueError(f"it is a future that has failed: {error}")
    return NotImplemented


def _as_number(value: Any) -> int | float:
    """A real number of any class, as an `int` where a `float` would lose a whole number's digits."""
    rounded = float(value)
    return int(value) if 2**53 <= abs(rounded) < 2**128 and value == int(value) else rounded


def _as_scalar(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return _as_number(value)
    return NotImplemented


def _as_collection(value: Any, wanted: Wanted) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return fields if wanted == "record" else list(fields.values())
    if wanted == "record" and isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, Mapping):
        return NotImplemented if type(value) is dict else dict(value)
    if isinstance(value, complex):
        return (value.real, value.imag) if wanted == "tuple" else NotImplemented
    if hasattr(value, "__array__") or (wanted == "ndarray" and isinstance(value, Sequence)):
        import numpy

        return numpy.asarray(value if hasattr(value, "__array__") else _as_nested_lists(value))
    if isinstance(value, set | frozenset):
        # In an order that is the same in every run, as a seed and a cache need.
        return sorted(value) if wanted == "list" else NotImplemented
    if isinstance(value, memoryview):
        return value.tobytes() if value.format.endswith("c") else value.tolist()
    if isinstance(value, Sequence | KeysView | ItemsView | ValuesView):
        return (
            NotImplemented
            if type(value) in (list, tuple) or isinstance(value, str)
            else list(value)
        )
    with contextlib.suppress(TypeError):
        return memoryview(value)
    return NotImplemented


def _as_nested_lists(value: Any) -> Any:
    """Rows as lists, in which masked elements are `None`. numpy would take what lies under a mask."""
    row = as_row(value)
    return [_as_nested_lists(item) for item in row] if type(row) is list else row


def _of_pandas(value: Any, wanted: Wanted) -> Any:
    if wanted in ("scalar", "variant"):
        return NotImplemented
    is_keyed = wanted in ("record", "records") and not _is(value, "pandas", "Index")
    if is_keyed and not value.keys().is_unique:
        raise ValueError("two of its columns or labels have the same name")
    if wanted == "record" and is_keyed:
        return dict(value.items())
    if wanted == "records" and value.ndim == 2:
        return value.to_dict("records")
    # With gaps or floats beside them, large integers would be rounded on the way to one dtype.
    dtypes = set(value.dtypes) if value.ndim == 2 else {value.dtype}
    is_uniform = len(dtypes) == 1 and _is(dtypes.pop(), "numpy", "dtype")
    return value.to_numpy() if is_uniform else value.astype(object).to_numpy()


def _of_numpy(value: Any, wanted: Wanted) -> Any:
    numpy = sys.modules["numpy"]
    dtype = value.dtype
    if dtype.kind in "mM":
        # `tolist` would give integers of some unit.
        return NotImplemented
    if dtype.names:
        return {name: value[name] for name in dtype.names} if wanted == "record" else list(value)
    if isinstance(value, numpy.ma.MaskedArray):
        return value.tolist() if numpy.ma.is_masked(value) else numpy.asarray(value)
    if value.ndim == 0 and wanted in ("array", "ndarray"):
        return {"shape": [], "data": value.reshape(1)} if wanted == "array" else _in_parts(value)
    if value.ndim == 0:
        return _as_number(value[()]) if dtype.kind == "f" else value.item()
    if wanted in ("scalar", "variant"):
        return NotImplemented
    if (dtype.kind == "f" and dtype.itemsize == 2) or (dtype.kind == "O" and value.size == 0):
        return value.astype(float)
    if dtype.kind in "fiu" and not dtype.isnative:
        return value.astype(dtype.newbyteorder())
    return _in_parts(value) if wanted == "ndarray" else value.tolist()


def _in_parts(array: Any) -> dict[str, Any]:
    """An array as the ndarray crate writes one."""
    return {"v": 1, "dim": array.shape, "data": array.ravel().tolist()}
