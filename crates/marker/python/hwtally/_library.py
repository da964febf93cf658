"""The functions of hwtally.h, from the copy of libhwtally in this package."""

from ctypes import CDLL, c_char_p, c_double, c_uint64
from pathlib import Path

library = CDLL(str(Path(__file__).with_name("libhwtally.so")))
library.hwtally_start.restype = library.hwtally_start_buffered.restype = c_uint64
library.hwtally_start.argtypes = library.hwtally_start_buffered.argtypes = [c_char_p]
library.hwtally_label.argtypes = [c_uint64, c_char_p, c_char_p]
library.hwtally_value.argtypes = [c_uint64, c_char_p, c_double]
library.hwtally_end.argtypes = [c_uint64]
library.hwtally_region_start.argtypes = library.hwtally_region_end.argtypes = [c_char_p]


def c_text(text: str) -> bytes:
    """A zero byte would cut the text short, and a lone surrogate has no UTF-8: both are spelt out."""
    return text.replace("\0", "\\0").encode(errors="backslashreplace")
