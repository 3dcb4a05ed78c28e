import gzip
import struct
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stenella import StenellaError
from stenella.errors import StenellaWarning
from stenella.exchange import read_contours, read_marks
from stenella.whistles.boxes import Box

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)\tSpecies\n"


@pytest.mark.parametrize(
    ("pattern", "count", "first_label"),
    [
        ("crowsetta/405_*", 61, "SIL"),
        ("crowsetta/spinetail.txt", 18, "SP"),
        ("crowsetta/Recording_1_*", 6, "EATO"),
        ("ecosound/67674121.*", 773, "fish"),
        ("ecosound/7817.*", 5, "CE"),
        ("opensoundscape/EmptyExample.*", 0, None),
        ("opensoundscape/MSD-0003_*", 10, "WOTH"),
        ("opensoundscape/raven_with_*", 1, "CSWA"),
    ],
)
def test_public_annotations_give_their_known_readings(data, pattern, count, first_label):
    marks = read_marks(next((data / "formats").glob(pattern)))
    assert (len(marks), marks[0].label if marks else None) == (count, first_label)


def test_public_annotations_keep_their_bands_and_files(data):
    box = read_marks(data / "formats/crowsetta/spinetail.txt")[0].sound
    assert (box.start_s, box.end_s, box.low_hz, box.high_hz) == pytest.approx((0.101, 0.368, 6441, 12_297), rel=5e-3)
    fish = read_marks(next(data.glob("formats/ecosound/67674121.*")))[0]
    assert (fish.file, fish.recording, fish.sound.high_hz) == (
        "67674121.181018013806.wav",
        "67674121.181018013806",
        208.6,
    )


def test_pamguard_contours_are_in_hertz_and_on_the_clock(data):
    marks = read_marks(data / "formats/pypamguard/whistleandmoan_v2_test1.pgdf")
    first = marks[0]

    assert (len(marks), sum(len(mark.sound.time_s) for mark in marks)) == (681, 40_914)
    assert first.origin == datetime(2024, 8, 6, 12, 15, 2, 318_000, UTC)
    half_a_frame_s = 256 / 48_000
    assert first.sound.start_s == pytest.approx(9.544 - 2.318 + half_a_frame_s)
    assert np.diff(first.sound.time_s) == pytest.approx(256 / 48_000)
    assert first.sound.freq_hz[0] == 45 * 48_000 / 512
    assert first.delays_s[1, 2] + first.delays_s[2, 3] == pytest.approx(first.delays_s[1, 3], abs=2e-6)


def test_a_pamguard_file_cut_short_gives_its_whole_contours_and_says_so(data, tmp_path):
    whole = (data / "formats/pypamguard/whistleandmoan_v2_test1.pgdf").read_bytes()
    (tmp_path / "cut.pgdf").write_bytes(whole[:-200])
    with pytest.warns(StenellaWarning, match="cut short.* 680 contours"):
        assert len(read_marks(tmp_path / "cut.pgdf")) == 680

    (tmp_path / "cut.pgdf").write_bytes(whole[:60])
    with pytest.raises(StenellaError, match="cut short"):
        read_marks(tmp_path / "cut.pgdf")


@pytest.mark.parametrize("cut", [5, 34])
def test_a_silbido_file_cut_short_gives_its_whole_contours_and_says_so(tmp_path, cut):
    (tmp_path / "a.bin").write_bytes((3 * struct.pack(">idddd", 2, 1, 9000, 1.1, 9500))[:-cut])
    problems = {}
    assert len(read_marks(tmp_path, problems)) == 2
    assert "cut short" in problems[tmp_path / "a.bin"]


def test_public_silbido_contours_are_all_read_with_rising_times(data):
    contours = [each for path in data.glob("train/contours/*/*.bin") for each in read_contours(path)]
    assert len(contours) == 2715
    assert all((np.diff(each.time_s) > 0).all() for each in contours)


def test_silbido_header_with_every_field(tmp_path):
    def text(words):
        return struct.pack(">H", len(words)) + words.encode()

    strings = text("a comment") + text("2020-01-02T03:04:05.000Z")
    header = b"silbido!" + struct.pack(">hhhi", 4, 2047, 0, 18 + len(strings)) + strings
    points = struct.pack(">ddddB", 1.0, 9000, 12, 0.3, 1) + struct.pack(">ddddB", 1.1, 9500, 14, 0.2, 0)
    contour = struct.pack(">dd", 99, 0.75) + text("Tursiops") + text("upsweep") + struct.pack(">qi", 7, 2) + points
    (tmp_path / "a.det").write_bytes(header + 2 * contour)

    _, mark = read_marks(tmp_path / "a.det")

    assert (mark.label, mark.confidence, mark.origin) == ("Tursiops", 0.75, datetime(2020, 1, 2, 3, 4, 5, tzinfo=UTC))
    assert np.array([mark.sound.time_s, mark.sound.freq_hz, mark.sound.snr_db]).tolist() == [
        [1, 1.1],
        [9000, 9500],
        [12, 14],
    ]


def test_rocca_times_are_clock_times_and_may_repeat(tmp_path):
    rows = [f"{1_600_000_000_250 + ms},{hz},0.5,1,1" for ms, hz in ((0, 9000), (0, 9094), (5, 9188))]
    header = "Time [ms], Peak Frequency [Hz], Duty Cycle, Energy, WindowRMS"
    (tmp_path / "a.csv").write_text("\n".join([header, *rows]))

    (mark,) = read_marks(tmp_path / "a.csv")

    assert mark.origin + timedelta(seconds=mark.sound.start_s) == datetime(2020, 9, 13, 12, 26, 40, 250_000, UTC)
    assert mark.sound.freq_hz.tolist() == [9000, 9188]


@pytest.mark.parametrize(
    "content",
    [
        (RAVEN + "1\tSpectrogram 1\t1\t1.5\t2.25\t100\t200\tSénégal\n").encode(),
        (RAVEN + "1\tSpectrogram 1\t1\t1,5\t2,25\t100\t200\tSénégal\r\n\r\n").encode("cp1252"),
        ("Survey 3\n\n" + RAVEN.upper() + "1\tSpectrogram 1\t1\t1.5\t2.25\t100\t200\tSénégal").encode("utf-16"),
        (
            RAVEN + "1\tWaveform 1\t1\t1.5\t2.25\t0\t999\tSénégal\n1\tSpectrogram 1\t1\t1.5\t2.25\t100\t200\tSénégal"
        ).encode(),
        "start_s;end_s;low_hz;high_hz;label\n1,5;2,25;100;200;Sénégal\n".encode(),
        "1.5\t2.25\tSénégal\n\\\t100\t200\n".encode(),
        '"1.5"\t"2.25"\t"Sénégal"\n"\\"\t"100"\t"200"\n'.encode(),
        "\n1,5\t2,25\tSénégal\r\n\\\t100,0\t200,0\r\n".encode("utf-8-sig"),
    ],
)
def test_a_box_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.txt").write_bytes(content)
    (mark,) = read_marks(tmp_path / "a.txt")
    assert (mark.sound, mark.label) == (Box(1.5, 2.25, 100, 200), "Sénégal")


def test_audacity_points_empty_labels_and_unset_bands(tmp_path):
    (tmp_path / "a.txt").write_text("1\t1\t\n2\t3\tx y\n\\\t-1\t-1\n")
    assert [(mark.sound, mark.label) for mark in read_marks(tmp_path / "a.txt")] == [
        (Box(1, 1), ""),
        (Box(2, 3), "x y"),
    ]


def test_contour_tables_may_be_unsorted_and_compressed(tmp_path):
    text = "Whistle,Time (s),Freq (Hz),expected\nb,2,20,0\na,1,10,1\nb,1,30,0\n"
    (tmp_path / "a.csv").write_text(text)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(text.encode()))
    for name in ("a.csv", "a.csv.gz"):
        marks = read_marks(tmp_path / name)
        assert [(m.sound.freq_hz.tolist(), m.expected, m.recording) for m in marks] == [
            ([30, 20], False, "a"),
            ([10], True, "a"),
        ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.bin", struct.pack(">idd", 5, 1, 2), "cut short"),
        ("a.bin", b"RIFF is not silbido", "not a silbido file"),
        ("a.det", b"silbido!" + struct.pack(">hhhi", 9, 3, 0, 18), "version 9"),
        ("a.pgdf", b"nothing of the kind, at some length", "not a PAMGuard"),
        ("a.txt", RAVEN.encode() + b"1\tSpectrogram 1\t1\t3\t2\t0\t1\tx\n", "line 2.*before the start"),
        ("a.txt", b"1\t2\ta\n3\toops\tb\n", "line 2"),
        ("a.csv", b"name,x,y\nH1,0,0\n", "header reads: name, x, y"),
        ("a.csv", b"whistle,time_s,freq_hz\n1,0.1,high\n", "line 2.*not a number"),
        ("a.csv", b"Time [ms],Peak Frequency [Hz]\n1.6E+12,1\n1.6E+12,2\n1.6E+12,3\n", "hardly move"),
        ("a.csv.gz", b"not compressed", "gzip"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StenellaError, match=cause):
        read_marks(tmp_path / name)
