"""Conversion of nested frozen dataclasses to JSON values and arrays, and back.

Type hints drive the decoding, so a file never names a class. A field is stored under its own name, or under the key
given as `field(metadata={"key": "stored_name"})`, which lets the field be renamed without changing the file format.
"""

import math
from collections.abc import Callable
from dataclasses import MISSING, Field, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ...arrays import Array

_get_hints = cache(get_type_hints)


class UnknownContentError(ValueError):
    """A file has a key or an array that no field accepts, so loading it would lose data."""


def get_stored_fields(record_type: Any) -> dict[str, Field[Any]]:
    """Return the stored fields of the dataclass `record_type`, indexed by their keys in a file."""
    return {field.metadata.get("key", field.name): field for field in fields(record_type) if field.init}


def encode_record(value: Any, store_array: Callable[[str, Array], None], key_path: str = "") -> Any:
    """Return `value` as JSON types. Each array is passed to `store_array`, and replaced by its dotted `key_path`."""
    if is_dataclass(value):
        return {
            key: encode_record(getattr(value, field.name), store_array, f"{key_path}.{key}".lstrip("."))
            for key, field in get_stored_fields(value).items()
        }
    if isinstance(value, np.ndarray):
        store_array(key_path, value)
        return key_path
    if isinstance(value, tuple | list):
        return [encode_record(item, store_array, f"{key_path}.{index}") for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def decode_record(data: Any, hint: Any, load_array: Callable[[str], Array], key_path: str = "") -> Any:
    """Return the value of type `hint` that the JSON `data` encodes, calling `load_array` with each array's name.

    A missing key takes its field's default. An unknown key raises UnknownContentError, and any other mismatch raises
    ValueError. `key_path` is the dotted path of `data`, for messages.
    """
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        if data is None and NoneType in arguments:
            return None
        (value_hint,) = (option for option in arguments if option is not NoneType)
        return decode_record(data, value_hint, load_array, key_path)
    if hint == Array and isinstance(data, str):
        return load_array(data)
    if isinstance(hint, type) and is_dataclass(hint) and isinstance(data, dict):
        return _decode_fields(data, hint, load_array, key_path)
    if origin is tuple and isinstance(data, list):
        hints = arguments[:1] * len(data) if arguments[-1] is Ellipsis else arguments
        return tuple(decode_record(item, hint, load_array, key_path) for item, hint in zip(data, hints, strict=True))
    if hint is float and type(data) in (int, float) and math.isfinite(data):
        return float(data)
    if (hint in (bool, int, str) and type(data) is hint) or (origin is Literal and data in arguments):
        return data
    raise ValueError(f"{key_path or 'content'} has an invalid value of type {type(data).__name__}")


def _decode_fields(data: dict[str, Any], record_type: type, load_array: Callable[[str], Array], key_path: str) -> Any:
    stored_fields, prefix, values = get_stored_fields(record_type), f"{key_path}.".lstrip("."), {}
    if unknown_keys := data.keys() - stored_fields.keys():
        raise UnknownContentError(prefix + min(unknown_keys))
    for key, field in stored_fields.items():
        if key in data:
            values[field.name] = decode_record(data[key], _get_hints(record_type)[field.name], load_array, prefix + key)
        elif field.default is MISSING and field.default_factory is MISSING:
            raise ValueError(f"{prefix}{key} is missing")
    return record_type(**values)
