"""PAMGuard's whistle and moan contours (.pgdf), read with pypamguard."""

import contextlib
import io
import itertools
import struct
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stenella.errors import StenellaError, install_hint
from stenella.exchange.marks import CutShortError, Mark, ordered_contour

_MODULE_HEADER = struct.pack(">i", -3)
_AGREEMENT = 0.02  # between the two estimates of the sample rate


class OtherDetectorError(StenellaError):
    """A file of clicks, noise or the like, of which PAMGuard's folders are full."""


class _Frames(NamedTuple):
    rate_hz: float
    length: int
    hop: int


def read_pamguard(path: Path) -> list[Mark]:
    """Return the contours, timed from the file's start, on the first channel of their group, with their delays."""
    raw = path.read_bytes()
    if raw[12:24] != b"PAMGUARDDATA":
        raise StenellaError(f"{path} is not a PAMGuard binary file.")
    whole = _whole_records(raw)
    header, whistles = _load(path, whole)
    marks = _marks(path, header, whistles) if whistles else []
    if len(whole) < len(raw):
        raise CutShortError(path, marks)
    return marks


def _marks(path: Path, header: Any, whistles: list[Any]) -> list[Mark]:
    rate_hz, length, hop = _frames(path, header, whistles)
    origin = datetime.fromtimestamp(int(header.data_date_raw) / 1000, UTC)
    marks = []
    for whistle in whistles:
        samples = (whistle.slice_numbers - whistle.slice_numbers[0]) * float(hop) + length / 2
        time_s = (whistle.millis - header.data_date_raw) / 1000 + samples / rate_hz
        channels = [int(bit) + 1 for bit in whistle.channel_map.get_set_bits()]
        delays_s = [] if whistle.time_delays is None else np.atleast_1d(whistle.time_delays).tolist()
        pairs = list(itertools.combinations(channels, 2))
        delays = dict(zip(pairs, delays_s, strict=True)) if len(pairs) == len(delays_s) else {}
        contour = ordered_contour(time_s, whistle.contour * (rate_hz / length))
        marks.append(Mark(contour, channel=min(channels, default=None), origin=origin, delays_s=delays))
    return marks


def _whole_records(raw: bytes) -> bytes:
    """The file up to its last whole record. Each begins with its length, but the header's own is 4 bytes short."""
    end = max(raw.find(_MODULE_HEADER, 24) - 4, 0)
    while end + 8 <= len(raw) and 8 <= (size := int.from_bytes(raw[end : end + 4])) <= len(raw) - end:
        end += size
    return raw[:end]


def _load(path: Path, records: bytes) -> tuple[Any, list[Any]]:
    try:
        from pypamguard.core.pamguardfile import PAMGuardFile
    except ImportError as error:
        raise StenellaError(f"Reading .pgdf files needs pypamguard: {install_hint('formats')}.") from error
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # it logs there
            loaded = PAMGuardFile(path=str(path), fp=io.BytesIO(records))
            loaded.load()
            module = loaded.file_info.file_header.module_name.lower()
    except Exception as error:  # it raises many kinds, with no common base
        raise StenellaError(f"{path} is cut short or damaged: {error}") from error
    header = loaded.file_info.file_header
    if header.module_type != "WhistlesMoans" or "cepstr" in module:
        raise OtherDetectorError(
            f"{path} is from PAMGuard's {header.module_name!r}. Give the files of its whistle and moan detector."
        )
    if loaded.report.errors:
        raise StenellaError(f"{path} is cut short or damaged: {loaded.report.errors[0]}")
    return header, loaded.data


def _frames(path: Path, header: Any, whistles: list[Any]) -> _Frames:
    """Work out the spectrogram's settings, which the file does not hold.

    Samples against the clock give the rate roughly. A contour's lowest frequency against its lowest bin gives it
    exactly, and is used where the two agree.
    """
    hop = round(np.median([(each.start_sample + 1) / max(each.slice_numbers[0], 1) for each in whistles]))
    length = round(np.median([each.sample_duration - (int(each.n_slices) - 1) * hop for each in whistles]))
    samples = whistles[-1].start_sample - header.start_sample
    rate_hz = 1000 * samples / max(whistles[-1].millis - header.data_date_raw, 1)
    if len(whistles) > 1 and whistles[-1].millis > whistles[0].millis + 1000:
        samples = whistles[-1].start_sample - whistles[0].start_sample
        rate_hz = 1000 * samples / (whistles[-1].millis - whistles[0].millis)
    if not (0 < hop <= length and rate_hz > 0):
        raise StenellaError(f"{path} does not let its sample rate and FFT length be worked out.")
    lowest_bin = min(peaks[:, 0].min() for peaks in whistles[0].peak_data)
    if whistles[0].freq_limits is not None and lowest_bin:
        stated_hz = float(whistles[0].freq_limits[0]) / int(lowest_bin) * length
        rate_hz = stated_hz if abs(stated_hz / rate_hz - 1) < _AGREEMENT else rate_hz
    return _Frames(round(rate_hz), length, hop)
