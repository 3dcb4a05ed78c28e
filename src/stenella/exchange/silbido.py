"""silbido's binary contours (.bin, .ann, .det), with or without a header. Big-endian throughout."""

import io
import struct
from collections.abc import Iterable, Sequence
from datetime import datetime
from enum import IntFlag
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from stenella.errors import StenellaError
from stenella.exchange.marks import CutShortError, Mark, ordered_contour
from stenella.records import Contour

MAGIC = b"silbido!"
_VERSION = 4


class _Has(IntFlag):
    TIME = 1
    FREQ = 2
    SNR = 4
    PHASE = 8
    SCORE = 16
    CONFIDENCE = 32
    RIDGE = 64
    BASE_TIME = 128
    COMMENT = 256
    SPECIES = 512
    CALL = 1024


_POINT = {_Has.TIME: ">f8", _Has.FREQ: ">f8", _Has.SNR: ">f8", _Has.PHASE: ">f8", _Has.RIDGE: "u1"}


def read_silbido(path: Path) -> list[Mark]:
    """Return the file's contours in its own order, labelled by species, or else by call type."""
    raw = path.read_bytes()
    stream, marks = io.BytesIO(raw), list[Mark]()
    try:
        version, has, origin = _header(stream) if raw.startswith(MAGIC) else (0, _Has.TIME | _Has.FREQ, None)
        point = np.dtype([(str(part.name), code) for part, code in _POINT.items() if part in has])
        while stream.tell() < len(raw):
            stream.read(
                8 if _Has.SCORE in has else 0
            )  # this is the order of silbido's writer, though not of its reader
            confidence = _take(stream, ">d") if _Has.CONFIDENCE in has else None
            labels = [_text(stream) for part in (_Has.SPECIES, _Has.CALL) if part in has]
            stream.read(8 if version >= 3 else 0)  # the graph that it came from
            count = _take(stream, ">I")
            if marks and stream.tell() + count * point.itemsize > len(raw):
                raise CutShortError(path, marks)
            points = np.frombuffer(raw, point, count, stream.tell())
            stream.seek(points.nbytes, io.SEEK_CUR)
            if not (np.isfinite(points["TIME"]).all() and (np.abs(points["FREQ"]) < 1e7).all()):
                raise ValueError("its points are not times and frequencies")
            if count:
                snr_db = points["SNR"] if _Has.SNR in has else None
                contour = ordered_contour(points["TIME"], points["FREQ"], snr_db)
                marks.append(Mark(contour, next(filter(None, labels), ""), confidence, origin=origin))
    except CutShortError:
        raise
    except (struct.error, ValueError) as error:
        if marks and isinstance(error, struct.error):
            raise CutShortError(path, marks) from error
        raise StenellaError(
            f"{path} is cut short or is not a silbido file: reading stopped at byte {stream.tell()} ({error})"
        ) from error
    return marks


def write_silbido(file: BinaryIO, contours: Iterable[Contour], labels: Sequence[str] = ()) -> None:
    """Write version 4 with times and frequencies, and with `labels` as species if there are any.

    Confidence is left out, because silbido's own reader and writer disagree on its place.
    """
    labelled = any(labels)
    file.write(MAGIC + struct.pack(">hhhi", _VERSION, _Has.TIME | _Has.FREQ | labelled * _Has.SPECIES, 0, 18))
    for graph, contour in enumerate(contours):
        if labelled:
            name = labels[graph][:10_000].encode()
            file.write(struct.pack(">H", len(name)) + name)
        file.write(struct.pack(">qi", graph, len(contour.time_s)))
        file.write(np.column_stack([contour.time_s, contour.freq_hz]).astype(">f8").tobytes())


def _header(stream: io.BytesIO) -> tuple[int, _Has, datetime | None]:
    stream.seek(len(MAGIC))
    version, mask, _, size = struct.unpack(">hhhi", stream.read(10))
    has, origin = _Has(mask), None
    if version > _VERSION:
        raise ValueError(f"it is version {version}, and versions up to {_VERSION} are known")
    if _Has.COMMENT in has:
        _text(stream)
    if _Has.BASE_TIME in has and (base := _text(stream)):
        origin = pd.to_datetime(base, utc=True).to_pydatetime()
    stream.seek(max(size, stream.tell()))
    return version, has, origin


def _take(stream: io.BytesIO, layout: str) -> Any:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))[0]


def _text(stream: io.BytesIO) -> str:
    return stream.read(_take(stream, ">H")).decode(errors="replace")
