"""Records as bytes between the processes of one run. Arrays are read in place, without a copy.

Nothing in this form outlives a run; checkpoints have a format of their own. The spillable parts of a value travel
before it as attachments, one at a time, so neither end needs memory for all of them.
"""

from __future__ import annotations

import io
import pickle
import struct
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import pyarrow as pa

from pregel_dataflow.cluster import packing
from pregel_dataflow.errors import PregelError
from pregel_dataflow.storage.build import Inboxes, by_address
from pregel_dataflow.storage.conservation import BROKEN
from pregel_dataflow.storage.memory import Spillable

PACKET_BYTES = 1 << 27
"""Larger values are split, since Spark takes no cell of 2 GiB."""

_HEADER = struct.Struct("<iqqiii")
"""A packet's header: address, sender, the value's number at that sender, attachment, packet index and packet count.

Attachments are counted from 1, and the value itself has 0 there.
"""
_INLINE_BYTES = 1 << 16
"""So many bytes of a value's spillable parts stay within it, since each packet has its cost."""
_attachments: ContextVar[Mapping[int, Any]] = ContextVar("attachments")
_ALIGNMENT = 16
_NARROW_FROM, _PACK_FROM = 1 << 12, 1 << 18
_INTS = np.dtype(np.int32), np.dtype(np.int64)
_SMALL = 1 << 11


class _Pickler(pickle.Pickler):
    attachments: list[Spillable[Any]] | None = None
    _inline_bytes = 0

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Spillable) and self.attachments is not None:
            if self._inline_bytes + value.nbytes > _INLINE_BYTES:
                self.attachments.append(value)
                return _attachment, (len(self.attachments),)
            self._inline_bytes += value.nbytes
        # Pickling a slice would include all of its parent's buffers, so it is copied first.
        if (
            isinstance(value, pa.Array)
            and (size := value.get_total_buffer_size()) > _SMALL
            and size > value.nbytes + _SMALL
        ):
            return pa.concat_arrays([value]).__reduce__()
        return NotImplemented


class _NarrowingPickler(_Pickler):
    """Pickles long columns of ints in fewer bits. Spark spends more on a byte than narrowing and widening it costs."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pa.DictionaryArray) and not value.type.ordered:
            return _dictionary, (value.indices, value.dictionary)
        if isinstance(value, pa.Int64Array | pa.Int32Array) and len(value) >= _NARROW_FROM and not value.null_count:
            return _column, (value.to_numpy(),)
        if type(value) is np.ndarray and value.dtype in _INTS and value.ndim == 1 and len(value) >= _NARROW_FROM:
            if len(value) >= _PACK_FROM and (parts := packing.packed(value)):
                return packing.unpacked, (value.dtype.name, len(value), *parts)
            if value.itemsize == 8 and value.min() >= -(2**31) and value.max() < 2**31:
                return np.asarray, (value.astype(np.int32), "int64")
        return super().reducer_override(value)


def _attachment(number: int) -> Any:
    if number not in _attachments.get():
        raise _incomplete()
    return _attachments.get()[number]


def _incomplete() -> PregelError:
    return PregelError(f"{BROKEN}: only some packets of a value arrived")


def _column(numbers: Any) -> pa.Array:
    return pa.array(numbers)


def _dictionary(numbers: pa.Array, texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(numbers, texts, safe=False)


def pieces(value: Any, attachments: list[Spillable[Any]] | None = None, kind: type[_Pickler] = _Pickler) -> list[Any]:
    """Serializes a value as a list of buffers, whose concatenation `loads` reads.

    If a list of `attachments` is given, large spillable parts are left out and appended to that.
    """
    buffers: list[pickle.PickleBuffer] = []

    def stays_in_stream(buffer: pickle.PickleBuffer) -> bool:
        if not (small := buffer.raw().nbytes <= _SMALL):
            buffers.append(buffer)
        return small

    pickler = kind(stream := io.BytesIO(), 5, buffer_callback=stays_in_stream)
    pickler.attachments = attachments
    pickler.dump(value)
    views = [stream.getbuffer(), *(buffer.raw() for buffer in buffers)]
    sizes = struct.pack(f"<{1 + len(views)}q", len(views), *(view.nbytes for view in views))
    return [piece for view in (memoryview(sizes), *views) for piece in (view, bytes(-view.nbytes % _ALIGNMENT))]


def loads(data: Any) -> Any:
    view = memoryview(data)
    (count,) = struct.unpack_from("<q", view)
    parts, at = [], 0
    for size in (8 + 8 * count, *struct.unpack_from(f"<{count}q", view, 8)):
        parts.append(view[at : at + size])
        at += size + -size % _ALIGNMENT
    return pickle.loads(parts[1], buffers=parts[2:])


def packets(
    value: Any, sender: int, number: int = 0, address: int = 0, limit: int | None = None, narrows: bool = True
) -> Iterator[bytes]:
    attachments: list[Spillable[Any]] = []
    kind = _NarrowingPickler if narrows else _Pickler
    own, limit = pieces(value, attachments, kind), limit or PACKET_BYTES
    for at, each in enumerate(attachments, 1):
        yield from _cut(pieces(each, None, kind), (address, sender, number, at), limit)
    yield from _cut(own, (address, sender, number, 0), limit)


def _cut(parts: list[Any], key: tuple[int, ...], limit: int) -> Iterator[bytes]:
    if sum(map(len, parts)) <= limit:
        yield b"".join([_HEADER.pack(*key, 0, 1), *parts])
        return
    whole = memoryview(b"".join(parts))
    for place, start in enumerate(starts := range(0, len(whole), limit)):
        yield b"".join([_HEADER.pack(*key, place, len(starts)), whole[start : start + limit]])


def address_of(packet: Any) -> int:
    return int(_HEADER.unpack_from(packet)[0])


def sender_of(packet: Any) -> int:
    return int(_HEADER.unpack_from(packet)[1])


def is_attachment(packet: Any) -> bool:
    return bool(_HEADER.unpack_from(packet)[3])


def is_last(packet: Any) -> bool:
    *_, attachment, place, count = _HEADER.unpack_from(packet)
    return bool(not attachment and place == count - 1)


class Received:
    """Collects packets in any order. An attachment goes to its memory pool as soon as it is whole.

    An error in that is raised only when values are asked for, so that the caller first reads all its input.
    """

    def __init__(self, packets: Iterable[Any] = ()) -> None:
        self.bytes, self.started = 0, time.time()
        self._parts: dict[tuple[int, ...], list[Any]] = {}
        self._attachments: dict[tuple[int, ...], dict[int, Any]] = defaultdict(dict)
        self._error: PregelError | None = None
        for packet in packets:
            self.add(packet)

    def add(self, packet: Any) -> None:
        self.bytes += len(packet)
        try:
            if not self._error:
                self._add(packet)
        except PregelError as error:
            self._error = error

    def values(self) -> list[tuple[int, Any]]:
        """Returns each value with its address, in order of the addresses and then of the senders."""
        if self._error:
            raise self._error
        parts, self._parts = self._parts, {}
        if any((*key, 0) not in parts for key in self._attachments) or any(None in some for some in parts.values()):
            raise _incomplete()
        found = []
        for key in sorted(parts):
            token = _attachments.set(self._attachments.pop(key[:3], {}))
            try:
                found.append((key[0], _whole(parts.pop(key))))
            finally:
                _attachments.reset(token)
        return found

    def inboxes(self, addresses: Sequence[int]) -> Inboxes:
        """Returns the records that `send` has sent to each of these addresses."""
        grouped = by_address((address, record) for address, records in self.values() for record in records)
        return {at: grouped.get(at, []) for at in addresses}

    def _add(self, packet: Any) -> None:
        address, sender, number, attachment, place, count = _HEADER.unpack_from(packet)
        parts = self._parts.setdefault(key := (address, sender, number, attachment), [None] * count)
        if len(parts) != count or parts[place] is not None or attachment in self._attachments.get(key[:3], ()):
            raise PregelError(f"{BROKEN}: a packet from sender {sender} arrived twice")
        parts[place] = memoryview(packet)[_HEADER.size :]
        if attachment and None not in parts:
            self._attachments[key[:3]][attachment] = _whole(self._parts.pop(key))


def _whole(parts: list[Any]) -> Any:
    return loads(parts[0] if len(parts) == 1 else b"".join(parts))


def values(received: Iterable[Any]) -> list[Any]:
    """Returns the values in the packets for one address, in order of their senders, however they arrived."""
    return [value for _, value in Received(received).values()]


def send(addressed: Iterable[tuple[int, Any]], sender: int, number: int = 0) -> Iterator[tuple[int, bytes]]:
    grouped = by_address(addressed)
    while grouped:
        address, records = grouped.popitem()
        for packet in packets(records, sender, number, address):
            yield address, packet


def inboxes(received: Iterable[Any], addresses: Sequence[int]) -> Inboxes:
    """Returns the records that `send` has sent to each of these addresses. Packets to others are passed over."""
    return Received(packet for packet in received if address_of(packet) in addresses).inboxes(addresses)
