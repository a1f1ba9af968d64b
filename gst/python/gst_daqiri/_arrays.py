"""Making a frame of any library's array."""

import operator
from collections.abc import Iterable, Mapping
from typing import Any

from . import _capsule
from ._data import Frame
from ._library import GLib, GstDaqiri, raising

_CUDA_DEVICES = 2, 13  # DLPack's kinds of device for CUDA's own and for managed memory.
_DEFAULT_STREAM = 1  # As DLPack names it.


def _export(array: Any) -> object:
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"A frame is made of an array with DLPack, and not of {type(array)}.")
    if array.__dlpack_device__()[0] in _CUDA_DEVICES:
        return array.__dlpack__(stream=_DEFAULT_STREAM)
    return array.__dlpack__()


def _numpy_refuses(array: Any) -> bool:
    """It exports no booleans, scalars, other byte orders or read-only views, as of a frame."""
    is_writable = getattr(getattr(array, "flags", None), "writeable", None)
    if is_writable is None:
        return False
    return not (is_writable and array.ndim and array.dtype.isnative and array.dtype.kind != "b")


def _set_valid(frame: Any, valid: Any) -> None:
    shape = frame.get_shape()
    if isinstance(valid, bool):
        frame.set_valid(bytes([valid]), [1] * len(shape))
        return
    try:
        mask = memoryview(valid)
    except TypeError:
        raise TypeError(f"valid must be an array in host memory, and not {type(valid)}.") from None
    if mask.itemsize != 1:
        raise TypeError("valid must be an array of booleans. Convert it with .astype(bool).")
    frame.set_valid(mask.tobytes(), list(mask.shape or [1] * len(shape)))


def set_fields(frame: Any, fields: Mapping[str, Iterable[int | None]]) -> None:
    checked = {}
    for name, values in fields.items():
        try:
            lanes = [None if value is None else operator.index(value) for value in values]
        except TypeError:
            raise TypeError(f"The field {name} must list an int or None for each lane.") from None
        if not all(0 <= (value or 0) < 2**64 for value in lanes):
            raise ValueError(f"The field {name} has a value outside 0 to 2**64 - 1.")
        checked[name] = lanes
    with raising():
        frame.set_fields(GLib.Variant("a{samt}", checked))


def make_frame(array: Any, like: Frame | None, valid: Any, copy: bool) -> Any:
    """A writable GstDaqiri.Frame."""
    if hasattr(array, "filled") and hasattr(array, "mask"):
        raise TypeError("A masked array would lose its mask. Send its data, with valid=~mask.")
    if _numpy_refuses(array):
        # The copy no longer has the strides that show that its samples may have moved.
        if not array.flags.c_contiguous and valid is None and like and like.missing is not None:
            valid = like.missing == 0
        kind = "u1" if array.dtype.kind == "b" else array.dtype.newbyteorder("=")
        array, copy = array[...].astype(kind, order="C"), False
    with raising():
        if isinstance(array, Frame) and like is None:
            frame = array._frame.copy_to(array._frame.get_gpu())
        else:
            tensor = _capsule.take(_export(array))
            frame = GstDaqiri.Frame.from_dlpack(tensor, None, like._frame if like else None)
            frame = frame.copy_to(frame.get_gpu()) if copy else frame
        if copy:
            frame.wait()
        if valid is not None:
            _set_valid(frame, valid)
    return frame
