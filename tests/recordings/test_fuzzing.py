"""Whatever is done to a header, reading it gives a problem or a layout that fits the file: no crash, and no hang."""

import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stenella
from stenella.recordings.files import probe
from stenella.recordings.names import time_in_name
from stenella.times import UnclearTimeError, zone_named

NASTY = [
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\x01\0\0\0",
    b"data",
    b"fmt ",
    b"harp",
    b"9999",
    b"0000",
]
EDITS = st.lists(st.tuples(st.integers(0, 799), st.sampled_from(NASTY) | st.binary(min_size=1, max_size=2)), max_size=5)
LOG = b"""<?xml version="1.0" encoding="utf-8"?><ST><CFG ID="4"><SUFFIX>wav</SUFFIX></CFG><PROC_EVENT ID="4">
<WavFileHandler SamplingStartTimeUTC="2018-10-18T08:38:06"/></PROC_EVENT></ST>"""


@pytest.fixture(scope="module")
def seeds(build):
    samples = np.arange(600).reshape(-1, 2)
    marker = np.r_[np.ones(32), np.zeros(224)]
    guano = build.chunk(b"guan", b"GUANO|Version: 1.0\nTE: 10\nTimestamp: 2021-02-03T04:05:06+02:00\n")
    comment = build.chunk(b"LIST", b"INFO" + build.chunk(b"ICMT", b"Recorded at 01:02:03 04/05/2021 (UTC-3:30)"))
    bext = build.chunk(b"bext", bytes(320) + b"2018-12-3101:02:03" + struct.pack("<Q", 3723 * 8000))
    sizes = build.chunk(b"ds64", struct.pack("<QQQI", 0, 1200, 300, 0))
    return {
        "guano.wav": build.riff(samples[:20], before=guano, after=comment),
        "bwf.wav": build.riff(samples, before=bext),
        "rf64.wav": b"RF64\xff\xff\xff\xffWAVE" + sizes + build.riff(samples, size=0xFFFFFFFF)[12:],
        "harp.x.wav": build.harp([(0, samples[:30]), (5, samples[:30])], 2000, channels=2, version=2),
        "20200817_011332T.WAV": build.riff(np.r_[np.arange(8), marker, np.arange(8)], before=comment),
    }


def edited(content, edits):
    content = bytearray(content)
    for place, patch in edits:
        place %= len(content)
        content[place : place + len(patch)] = patch
    return bytes(content)


@settings(max_examples=1500)
@given(which=st.integers(0, 4), edits=EDITS, kept=st.none() | st.integers(0, 800))
def test_a_damaged_header_never_crashes_or_claims_what_is_not_there(seeds, tmp_path_factory, which, edits, kept):
    name, content = list(seeds.items())[which]
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(edited(content, edits)[:kept])

    file = probe(path, zone_named("America/Halifax"))

    assert not file.failed or file.problem
    for first, frames, offset_s in file.segments:
        assert 0 <= offset_s <= file.duration_s
        assert not file.pcm or file.read(first, frames).shape == (file.channels, frames)


@settings(max_examples=100)
@given(edits=EDITS)
def test_a_damaged_log_leaves_the_file_its_time(seeds, tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "1234.181018013806.wav"
    path.write_bytes(seeds["rf64.wav"])
    path.with_suffix(".log.xml").write_bytes(edited(LOG, edits))
    assert stenella.info(path)["start_time"].notna().all()


@settings(max_examples=500)
@given(parts=st.lists(st.from_regex(r"\d{6}|20\d{6}|\d{12}|[-_.TZ+$]|UTC|\d{1,4}", fullmatch=True), max_size=7))
def test_any_name_gives_a_time_in_range_or_none(tmp_path_factory, parts):
    try:
        named = time_in_name(tmp_path_factory.getbasetemp() / f"a{''.join(parts)}.wav", 60)
    except UnclearTimeError:
        return
    assert named is None or 1970 <= named.stamp.time.year <= 2099
