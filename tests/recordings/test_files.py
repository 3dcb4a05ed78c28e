import os
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from stenella import StenellaError
from stenella.recordings import find_audio, read_audio
from stenella.recordings.files import probe
from stenella.times import iso, zone_named

PUBLIC = {
    "PAMGuard_resources/20200817_011332.WAV": (250_000, 1, 2_000_000, "2020-08-16T23:13:32Z"),
    "XAV-arrays/AMAR173.1.20190920T163858Z.wav": (32_000, 1, 544_230, "2019-09-20T16:38:58Z"),
    "acoustic-separation/call-examples.wav": (48_000, 2, 1_321_913, None),
    "ambient-sound-analysis/live001.wav": (48_000, 2, 480_256, None),
    "opensoundscape/audiomoth_gps.wav": (48_000, 1, 95_999, "2024-05-28T10:00:00Z"),
    "opensoundscape/empty_2c.wav": (44_100, 2, 0, None),
    "opensoundscape/metadata.wav": (32_000, 1, 479_022, "2020-04-04T10:25:00Z"),
    "sanctsound/SanctSound_MB01_01_bluewhale_-20181123T203257.x.wav": (2000, 1, 120_000, "2018-11-23T20:32:57Z"),
    "soundevent/aiff_pcm_16.aiff": (16_000, 1, 16_000, None),
    "wavinfo/A101_3.WAV": (48_000, 2, 48_044, "2018-12-31T12:40:06"),
    "wavinfo/wavinfo Test Project - Audio - Quad.wav": (48_000, 4, 48_000, "2022-12-02T10:21:06"),
}


def start(path, zone=None):
    stamp = probe(path, zone and zone_named(zone)).stamp
    return stamp and (iso(stamp.time), stamp.source)


def test_every_public_file_gives_its_right_reading(data):
    paths = find_audio(data / "formats")
    assert {path.relative_to(data / "formats").as_posix() for path in paths} == set(PUBLIC)
    for name, expected in PUBLIC.items():
        file = probe(data / "formats" / name)
        assert (file.rate_hz, file.channels, file.frames, iso(file.stamp and file.stamp.time)) == expected
        oracle, _ = soundfile.read(file.path, dtype="float32", always_2d=True)
        np.testing.assert_array_equal(read_audio(file.path)[0], oracle.T)


@pytest.mark.parametrize(
    ("container", "subtype"),
    [
        *(("WAV", subtype) for subtype in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")),
        *((container, "PCM_24") for container in ("WAVEX", "RF64", "W64", "FLAC", "AIFF")),
        ("MP3", "MPEG_LAYER_III"),
    ],
)
def test_any_part_of_any_format_matches_libsndfile(save, noise, capfd, container, subtype):
    samples = noise(100_001, 2) / 9001
    path = save("named.wav", samples, 48_000, format=container, subtype=subtype)
    oracle = soundfile.read(path, dtype="float32")[0].T

    part, rate_hz = read_audio(path, 1, 1.75)

    assert rate_hz == 48_000
    np.testing.assert_allclose(read_audio(path)[0], oracle, atol=1e-6)  # MP3 decoding rounds by where it starts
    np.testing.assert_allclose(part, oracle[:, 48_000:84_000], atol=1e-6)
    assert not capfd.readouterr().err


def test_rf64_is_read_past_4_gb(tmp_path, build):
    frames, last = 2**31 + 1000, np.arange(1000, dtype="<i2")
    sizes = build.chunk(b"ds64", struct.pack("<QQQI", 2 * frames + 72, 2 * frames, frames, 0))
    head = b"RF64\xff\xff\xff\xffWAVE" + sizes + build.riff(last[:0], 1000, size=0xFFFFFFFF)[12:]
    with (tmp_path / "big.wav").open("wb") as file:  # a sparse file, which takes no room
        file.write(head)
        file.seek(len(head) + 2**32)
        file.write(last.tobytes() + build.chunk(b"guan", b"GUANO|Version: 1.0\nTimestamp: 2021-02-03T04:05:06Z"))

    assert probe(tmp_path / "big.wav").frames == frames
    assert start(tmp_path / "big.wav") == ("2021-02-03T04:05:06Z", "GUANO")
    np.testing.assert_array_equal(read_audio(tmp_path / "big.wav", 2**31 / 1000)[0][0] * 2**15, last)


@pytest.mark.parametrize("size", [0, 400, 10**6, 0xFFFFFFFF])
def test_a_size_left_by_a_power_loss_is_read_to_the_end(save, build, noise, size):
    samples = noise(5000, 2)
    path = save("cut.wav", build.riff(samples, size=size) + b"\x01")  # the last frame is not whole

    np.testing.assert_array_equal(read_audio(path)[0] * 2**15, samples.T)
    assert "power loss" in probe(path).note


def test_samples_that_spell_a_chunk_name_do_not_end_a_stale_file(save, build, noise):
    samples = noise(5000)
    samples[100:104] = np.frombuffer(b"abcd\x10\0\0\0", "<i2")
    samples[112:114] = 0
    assert probe(save("stale.wav", build.riff(samples, size=200))).frames == 5000


@pytest.mark.parametrize("pad", [True, False])
def test_chunks_of_odd_size_are_stepped_over_with_or_without_their_pad(save, build, noise, pad):
    odd = build.chunk(b"note", b"abc", pad=pad)
    assert probe(save("odd.wav", build.riff(noise(100), before=odd, after=odd))).frames == 100


def test_a_flac_that_was_never_finished_is_counted(save, noise):
    content = bytearray(save("whole.flac", noise(50_000)).read_bytes())
    content[22:26] = bytes(4)  # the count of samples in STREAMINFO
    assert 45_000 < probe(save("unfinished.flac", bytes(content))).frames <= 50_000


@pytest.mark.parametrize(("version", "channels"), [(1, 1), (2, 4)])
def test_harp_segments_show_the_gaps_that_the_samples_hide(save, build, noise, version, channels):
    segments = [(start_s, noise(4000, channels)) for start_s in (0.25, 2.25, 10)]
    file = probe(save("a_080801_000000.x.wav", build.harp(segments, 2000, channels=channels, version=version)))

    assert (file.rate_hz, iso(file.stamp.time)) == (2000, "2008-08-01T20:33:00.250Z")
    assert file.segments == ((0, 8000, 0), (8000, 4000, 9.75))


def test_an_audiomoths_silence_is_put_back(save, build, noise):
    marker = np.zeros(256)
    marker[:32] = [1, -1, 1] + [-1] * 29  # five blocks
    content = build.riff(np.concatenate([noise(512), marker, noise(768)]), 8000)

    file = probe(save("20200817_011332T.WAV", content))

    assert file.segments == ((0, 512, 0), (768, 768, (512 + 5 * 256) / 8000))
    assert file.frames == 512 + 5 * 256 + 768
    assert iso(file.stamp.time) == "2020-08-17T01:13:32"


def test_metadata_comes_before_the_name_and_its_zone_before_the_users(save, build, noise):
    comment = b"INFO" + build.chunk(b"ICMT", b"Recorded at 01:02:03 04/05/2021 (UTC-3:30) by AudioMoth")
    path = save("20000101_000000.wav", build.riff(noise(9), before=build.chunk(b"LIST", comment)))

    assert start(path, "Asia/Tokyo") == ("2021-05-04T04:32:03Z", "AudioMoth")
    assert "its name says" in probe(path).note


def test_guano_gives_local_time_and_the_true_rate(save, build, noise):
    guano = build.chunk(b"guan", b"GUANO|Version: 1.0\nTE: 10\nTimestamp:  2021-02-03T04:05:06.5\n")
    path = save("bat.wav", build.riff(noise(9), 38_400, after=guano))

    assert probe(path).rate_hz == 384_000
    assert start(path) == ("2021-02-03T04:05:06.500", "GUANO")
    assert start(path, "UTC+2")[0] == "2021-02-03T02:05:06.500Z"


@pytest.mark.parametrize(("count_s", "expected"), [(3723.25, "01:02:03.250"), (3780, "01:02:03")])
def test_the_bwf_sample_count_is_used_only_where_it_agrees(save, build, noise, count_s, expected):
    bext = build.chunk(
        b"bext", bytes(320) + b"2018-12-3101:02:03" + struct.pack("<Q", int(count_s * 8000)) + bytes(256)
    )
    assert start(save("take.wav", build.riff(noise(9), before=bext))) == (f"2018-12-31T{expected}", "BWF")


@pytest.mark.parametrize("name", ["20211031_023000.wav", "20210328_023000.wav"])
def test_an_hour_that_came_twice_or_never_is_not_guessed(save, noise, name):
    file = probe(save(name, noise(9)), zone_named("Europe/Paris"))
    assert file.stamp is None
    assert "fixed offset" in file.problem
    assert file.segments


def test_folders_are_searched_past_sidecars_hidden_files_and_loops(tmp_path, save):
    wanted = [save(name, b"x") for name in ("a/b/c/deep.FLAC", "a/one.wav", "a/two.sud")]
    for name in ("a/one.sud", "a/one.log.xml", "a/one.dwv", "a/._one.wav", ".Trashes/old.wav", "$RECYCLE.BIN/x.wav"):
        save(name, b"x")
    (tmp_path / "a" / "b" / "loop").symlink_to(tmp_path)

    assert find_audio([tmp_path, wanted[1]]) == wanted


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.sud", b"packed", "SoundTrap Host"),
        ("a.wac", b"packed", "Kaleidoscope"),
        ("a.wav", b"", "empty"),
        ("a.wav", b"name,x,y\n" * 50, "not WAV, FLAC"),
        ("a.wav", b"RIFF\0\0\0\0WAVE" + bytes(90_000), "header is damaged"),
        ("a.wav", b"RIFF\0\0\0\0WAVEbext\xff\xff\xff\x7f", "limit is 8 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(save, name, content, cause):
    with pytest.raises(StenellaError, match=cause):
        read_audio(save(name, content))


@pytest.mark.parametrize(("rate_hz", "channels"), [(0, 1), (10**8, 1), (8000, 300)])
def test_rates_and_channels_past_the_limits_are_refused(save, build, noise, rate_hz, channels):
    assert "the limits are" in probe(save("a.wav", build.riff(noise(9, channels), rate_hz))).problem


def as_flac(save, wav, rate_hz):
    """What `flac --keep-foreign-metadata` makes of a mono WAV whose samples come last."""
    pieces, offset = [wav[:12]], 12
    while wav[offset : offset + 4] != b"data":
        size = 8 + struct.unpack_from("<I", wav, offset + 4)[0]
        pieces.append(wav[offset : offset + size])
        offset += size
    flac = save("plain.flac", np.frombuffer(wav[offset + 8 :], "<i2"), rate_hz).read_bytes()
    blocks = (b"\x02" + (4 + len(each)).to_bytes(3) + b"riff" + each for each in [*pieces, wav[offset : offset + 8]])
    return flac[:42] + b"".join(blocks) + flac[42:]


def test_a_harp_flac_keeps_its_duty_cycle(save, build, noise):
    wav = build.harp([(start_s, noise(4000)) for start_s in (0, 15, 30)], 2000)

    file = probe(save("a_080801_203300.x.flac", as_flac(save, wav, 2000)))

    assert (iso(file.stamp.time), file.note) == ("2008-08-01T20:33:00Z", "")
    assert file.segments == ((0, 4000, 0), (4000, 4000, 15), (8000, 4000, 30))
    assert "no HARP table" in probe(save("b_080801_000000.x.flac", noise(4000))).note


def test_a_small_step_back_in_a_harp_table_loses_nothing(save, build, noise):
    file = probe(save("a.x.wav", build.harp([(start_s, noise(4000)) for start_s in (0, 1.995, 10)], 2000)))
    assert file.segments == ((0, 8000, 0), (8000, 4000, 10))
    assert "steps back by 0.005 s" in file.note
    assert not file.failed


@pytest.mark.parametrize("wrong_s", [1, 55])
def test_a_harp_segment_with_an_impossible_time_is_left_out_and_named(save, build, noise, wrong_s):
    file = probe(save("a.x.wav", build.harp([(start_s, noise(4000)) for start_s in (5, 15, wrong_s, 35, 45)], 2000)))
    assert [segment.offset_s for segment in file.segments] == [0, 10, 30, 40]
    assert file.failed
    assert "1 segment" in file.problem


@pytest.mark.parametrize("container", ["AIFF", "CAF"])
@pytest.mark.parametrize(
    ("subtype", "endian"), [("PCM_16", "BIG"), ("PCM_24", "BIG"), ("PCM_24", "LITTLE"), ("FLOAT", "FILE")]
)
def test_an_unfinished_aiff_or_caf_is_read_to_its_end(tmp_path, save, noise, container, subtype, endian):
    samples = noise(5000, 2) / 2**15
    with soundfile.SoundFile(tmp_path / "open", "w", 8000, 2, subtype, endian, container) as file:
        file.write(samples)
        file.flush()
        path = save("cut.aif", (tmp_path / "open").read_bytes())

    for each in (path, tmp_path / "open"):
        np.testing.assert_array_equal(read_audio(each)[0], samples.T)
    assert "power loss" in probe(path).note
    assert probe(tmp_path / "open").note == ""


def test_an_unfinished_file_that_cannot_be_decoded_has_failed(tmp_path, save, noise):
    with soundfile.SoundFile(tmp_path / "open", "w", 8000, 1, "ULAW", format="CAF") as file:
        file.write(noise(100_000))
        file.flush()
        assert probe(save("cut.caf", (tmp_path / "open").read_bytes())).failed


def wamd(*entries):
    return b"".join(struct.pack("<HI", number, len(value)) + value for number, value in entries)


@pytest.mark.parametrize(
    ("name", "body", "expected"),
    [
        (b"guan", b"GUANO|Version:1.0\nTimestamp:2021-02-03 04:05:06+1:00\n", ("2021-02-03T03:05:06Z", "GUANO")),
        (b"guan", b"GUANO|Version:1.0\nTimestamp:2021-02-03T04:05:06.25-3:30", ("2021-02-03T07:35:06.250Z", "GUANO")),
        (b"wamd", wamd((0, b"\1\0"), (5, b"2014-04-02 22:59:14-05:00")), ("2014-04-03T03:59:14Z", "wamd")),
        (b"wamd", wamd((2, b"S4A001"), (5, b"2014-04-02 22:59:14.500")), ("2014-04-02T22:59:14.500", "wamd")),
        (b"conf", struct.pack("<IId", 2, 0, 1551795300.25) + bytes(90), ("2019-03-05T14:15:00.250Z", "RTSys")),
        (b"conf", b"gain=12;" * 20, None),
    ],
    ids=lambda value: "",
)
def test_recorders_own_chunks_give_the_start(save, build, noise, name, body, expected):
    assert start(save("a.wav", build.riff(noise(9), before=build.chunk(name, body)))) == expected


# On Windows, libmpg123 would report to the handle that capturing has closed.
@pytest.mark.parametrize("container", ["FLAC", "MP3"] if os.name == "posix" else ["FLAC"])
def test_threads_that_read_together_leave_standard_error_as_it_was(save, noise, capfd, container):
    path = save("a.wav", noise(20_000), 8000, format=container)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: read_audio(path, 1.5), range(100)))
    os.write(2, b"still here")
    assert capfd.readouterr().err == "still here"
