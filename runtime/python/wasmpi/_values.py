"""Objects of any class as the plain ones that the native encoder knows.

numpy and pandas are never imported to look at a value: whoever has one of theirs has done that.
"""

import concurrent.futures
import copy
import dataclasses
import enum
import numbers
import os
import sys
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, Literal

Wanted = Literal["scalar", "variant", "record", "records", "list", "array", "ndarray"]

_PLAIN = (type(None), bool, int, float, str, bytes, bytearray)


def simplify(value: Any, wanted: Wanted) -> Any:
    """An object one step closer to a plain one, or `NotImplemented` if it can be no such thing."""
    if type(value) in _PLAIN:
        return NotImplemented
    if isinstance(value, concurrent.futures.Future):
        return _result_of(value)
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
        return value.tolist()
    return copy.deepcopy(value)


def _is(value: object, package: str, *classes: str) -> bool:
    module = sys.modules.get(package)
    return module is not None and isinstance(value, tuple(getattr(module, c) for c in classes))


def _result_of(future: concurrent.futures.Future[Any]) -> Any:
    if not future.done():
        return NotImplemented
    if (error := future.exception()) is not None:
        raise ValueError(f"it is a future that has failed: {error}")
    return future.result()


def _as_scalar(value: Any) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return float(value)  # type: ignore[arg-type]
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
        return (value.real, value.imag)
    if hasattr(value, "__array__") or (wanted == "ndarray" and isinstance(value, Sequence)):
        import numpy

        return numpy.asarray(value)
    if isinstance(value, memoryview):
        return value.tolist()
    is_other_list = isinstance(value, Sequence | Set) and type(value) not in (list, tuple)
    if isinstance(value, Set):
        # In an order that is the same in every run, as a seed and a cache need.
        return list(value) if not isinstance(value, set | frozenset) else sorted(value)
    if is_other_list or type(value) is type({}.values()):
        return NotImplemented if isinstance(value, str) else list(value)
    return NotImplemented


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
    # `to_numpy` would turn a column of large integers and gaps into floats.
    return value.tolist() if value.ndim == 1 and _has_own_dtype(value) else value.to_numpy()


def _has_own_dtype(column: Any) -> bool:
    return not _is(column.dtype, "numpy", "dtype")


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
        return float(value) if dtype.kind == "f" else value.item()
    if wanted in ("scalar", "variant"):
        return NotImplemented
    if dtype.kind == "f" and dtype.itemsize not in (4, 8):
        return value.astype(float)
    if dtype.kind in "fiu" and not dtype.isnative:
        return value.astype(dtype.newbyteorder())
    return _in_parts(value) if wanted == "ndarray" else value.tolist()


def _in_parts(array: Any) -> dict[str, Any]:
    """An array as the ndarray crate writes one."""
    return {"v": 1, "dim": array.shape, "data": array.ravel().tolist()}
