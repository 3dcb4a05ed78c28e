import pytest

import stenella
from stenella.recordings.files import probe
from stenella.times import iso

NAME = "67674121.181018013806"


def log(start="2018-10-18T08:38:06", *entries):
    """The clicks' stream comes first, with another start."""
    events = [f'SamplingStartTimeUTC="{start}"', 'SamplingStartTimeLocal="2018-10-18T01:38:06"', *entries]
    events = "".join(f'<PROC_EVENT ID="4"><WavFileHandler {each}/></PROC_EVENT>' for each in events)
    return f"""<ST><CFG ID="3"><SUFFIX>dwv</SUFFIX></CFG><CFG ID="4"><FS>1000</FS><SUFFIX> wav </SUFFIX></CFG>
    <PROC_EVENT ID="3"><WavFileHandler SamplingStartTimeUTC="2018-10-18T00:00:00"/></PROC_EVENT>
    {events}</ST>""".encode()


@pytest.fixture
def logged(save, noise):
    def logged(content, rate_hz=1000):
        save(f"{NAME}.log.xml", content)
        return probe(save(f"{NAME}.wav", noise(10 * rate_hz), rate_hz))

    return logged


@pytest.mark.parametrize("start", ["2018-10-18T08:38:06", "18/10/2018 8:38:06 a.m.", "10/18/2018 8:38:06 AM"])
def test_the_start_has_its_fraction_of_a_second(logged, start):
    file = logged(log(start, 'SamplingStartTimeSubS="734521 us"', 'SampleCount="10000"'))
    assert (iso(file.stamp.time), file.stamp.source, file.note) == ("2018-10-18T08:38:06.734521Z", "SoundTrap log", "")


@pytest.mark.parametrize("rate_hz", [1000, 500])
def test_a_logged_gap_moves_the_samples_after_it_unless_it_was_filled(logged, rate_hz):
    gaps = [
        f'Info="Sampling Gap {us} us at sample {at} (2 s), chunk 9"' for us, at in ((50_000, 2000), (750_000, 6000))
    ]
    totals = ['CumulativeSamplingGap="800020 us"', 'SampleCount="10000"']

    file = logged(log("2018-10-18T08:38:06", gaps[0], 'Info="added 50 zeros"', gaps[1], *totals), rate_hz)

    assert file.segments == ((0, 6 * rate_hz, 0), (6 * rate_hz, 4 * rate_hz, 6.75))
    assert file.note.count(";") == 1
    assert "1 sampling gap, of 0.750 s" in file.note


@pytest.mark.parametrize(
    ("entry", "note"),
    [('SampleCount="12000"', "its log counts 12,000"), ('CumulativeSamplingGap="400000 us"', "early by 0.400 s")],
)
def test_a_log_that_disagrees_with_the_audio_is_reported(logged, entry, note):
    assert note in logged(log("2018-10-18T08:38:06", entry)).note


@pytest.mark.parametrize("timezone", [None, "UTC"])
def test_a_file_whose_log_is_cut_short_stays_with_its_neighbours(tmp_path, save, noise, timezone):
    for second in (10, 20, 30):
        save(f"5441.1810180138{second}.wav", noise(10_000))
        save(f"5441.1810180138{second}.log.xml", log(f"2018-10-18T08:38:{second}")[: 150 if second == 20 else None])

    files = stenella.info(tmp_path, timezone=timezone)

    assert set(files["recording"]) == {"5441"}
    assert files["start_time"].tolist() == [f"2018-10-18T08:38:{second}Z" for second in (10, 20, 30)]
    assert "cut short" in files["note"][1]
