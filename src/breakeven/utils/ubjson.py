"""Universal Binary JSON (draft 12), which is the default format of XGBoost's models.

A typed array is a NumPy array here. XGBoost tells an array's type from its marker, and the
general-purpose libraries neither write those arrays nor read them quickly.
"""

from typing import Any

import numpy as np

_NUMBERS = {"i": ">i1", "U": ">u1", "I": ">i2", "l": ">i4", "L": ">i8", "d": ">f4", "D": ">f8"}
_MARKERS = {np.dtype(code).newbyteorder("="): marker for marker, code in _NUMBERS.items()}
_CONSTANTS = {"Z": None, "T": True, "F": False}
_MAX_DEPTH = 32


def dumps(value: Any) -> bytes:
    """Encode dictionaries, lists, one-dimensional arrays, text and numbers."""
    if isinstance(value, dict):
        return b"{%s}" % b"".join(dumps(key)[1:] + dumps(item) for key, item in value.items())
    if isinstance(value, np.ndarray):
        marker = _MARKERS[value.dtype]
        data = value.astype(_NUMBERS[marker]).tobytes()
        return b"[$%s#%s%s" % (marker.encode(), dumps(len(value)), data)
    if isinstance(value, list):
        return b"[#" + dumps(len(value)) + b"".join(map(dumps, value))
    if isinstance(value, str):
        return b"S" + dumps(len(text := value.encode())) + text
    marker = "L" if isinstance(value, int) else "d"
    return marker.encode() + np.array(value, _NUMBERS[marker]).tobytes()


def loads(content: bytes | bytearray) -> Any:
    """Decode one value. Content that is cut short or malformed raises ValueError or LookupError."""
    return _Reader(bytes(content)).value(0)


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._position = content, 0

    def value(self, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError("its values are nested too deeply")
        if (marker := chr(self._take(1)[0])) in _NUMBERS:
            return self._numbers(marker, 1).item()
        if marker == "S":
            return self._text()
        if marker == "{":
            members = {}
            while not self._skip(b"}"):
                key = self._text()
                members[key] = self.value(depth + 1)
            return members
        return self._array(depth) if marker == "[" else _CONSTANTS[marker]

    def _array(self, depth: int) -> Any:
        marker = chr(self._take(1)[0]) if self._skip(b"$") else None
        if self._skip(b"#"):
            count = self._length()
            if marker:
                return self._numbers(marker, count)
            return [self.value(depth + 1) for _ in range(count)]
        items = []
        while not self._skip(b"]"):
            items.append(self.value(depth + 1))
        return items

    def _numbers(self, marker: str, count: int) -> Any:
        dtype = np.dtype(_NUMBERS[marker])
        values = np.frombuffer(self._take(count * dtype.itemsize), dtype)
        return values.astype(dtype.newbyteorder("="))

    def _text(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        size = np.dtype(_NUMBERS[chr(self._take(1)[0])]).itemsize
        return int.from_bytes(self._take(size))

    def _skip(self, marker: bytes) -> bool:
        is_next = self._content.startswith(marker, self._position)
        self._position += is_next
        return is_next

    def _take(self, size: int) -> bytes:
        start, self._position = self._position, self._position + size
        if self._position > len(self._content):
            raise ValueError("it is cut short")
        return self._content[start : self._position]
