import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stenella.errors import StenellaError
from stenella.tables import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, *required, encoding="utf-8", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return read_table(path, required, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "name,x,depth\nA,1234.5,10\nB,-0.25,20\n",
        "name;x;depth\r\nA;1234,5;10\r\nB;-0,25;20\r\n",
        "name;x;depth\nA;1.234,5;10\nB;−0,25;20",
        'name,x,depth\nA,"1,234.5",10\nB,-0.25,20\n',
        'name,x,depth\nA,"1234,5",10\nB,"-0,25",20\n',
        "NAME\tX (m)\tDepth [m]\nA\t1 234.5\t10\nB\t-2.5e-1\t20\n",
        "name  x       depth\nA     1234.5  10\nB     -0.25   20\n",
        "Array, by name and depth\n\n,,\nName , x , depth,\n\nA , 1234.5 , 10,\n,,\n# moved\nB , -0.25 , 20,\n\n",
        "name,x,depth\n,(m),m\nA,1234.5,10\nB,-0.25,20\nTotal,1234.25,30\n",
        "sep=;\nnote;depth;name;x\nnew;10;A;1234.5\n;20;B;-0.25\n",
        "name,x,depth\rA,1234.5,10\rname,x,depth\rB,-0.25,20\r",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    table = read(text, "name", "x", "depth")
    assert list(table.text("name")) == ["A", "B"]
    assert list(table.numbers("x")) == [1234.5, -0.25]
    assert list(table.numbers("depth")) == [10, 20]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Bouée 1", "utf-8-sig"), ("Bouée 1", "utf-16"), ("Bouée 1", "cp1252"), ("第核懒戴 Sénégal", "utf-8")],
)
def test_names_survive_a_spreadsheets_encodings(read, name, encoding):
    assert read(f"name,x\n{name},1\n", "name", encoding=encoding).text("name")[0] == name


@given(st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=5), st.sampled_from([",.", ";,", "\t,", ";."]))
def test_numbers_come_back_with_either_decimal_mark(tmp_path_factory, values, style):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    separator, mark = style
    path.write_text(f"name{separator}x\n" + "".join(f"A{separator}{x:.5f}\n".replace(".", mark) for x in values))
    assert read_table(path, ["name", "x"]).numbers("x") == pytest.approx(values, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\nname,x\n\nA,1\nB,ten\n", r"line 5: x 'ten' is not a number"),
        ("name,x\nA,inf\n", "not a number"),
        ('name,x\nA,"1,234"\n', "decimal or thousands"),
        ("name,x\nA,1,5\n", "line 2: more cells than the 2 headers"),
        ("name,y\nA,1\n", "no column x"),
        ("name,x,X\nA,1,2\n", "two columns"),
        ("\n\n", "is empty"),
        ("PK\x03\x04\0\0name", "not a text table"),
    ],
)
def test_a_bad_or_ambiguous_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(StenellaError, match=message):
        read(text, "name", "x").numbers("x")


@pytest.mark.parametrize(
    "spelt",
    ["2024-06-30T14:05:00", "30/06/2024 14:05", "6/30/2024 2:05 PM", "30.06.2024 14:05:00,0", "30-Jun-2024 14:05"],
)
def test_dates_read_in_any_clear_spelling_and_gain_no_zone(read, spelt):
    assert read(f"name;time\nA;{spelt}\n", "name", "time").times("time")[0] == pd.Timestamp("2024-06-30 14:05")


def test_zoned_times_come_back_in_utc(read):
    times = read("name,time\nA,2024-06-30T16:05:00+02:00\nB,2024-06-30 14:05Z\nC,\n", "name", "time").times("time")
    assert list(times[:2]) == [pd.Timestamp("2024-06-30 14:05Z")] * 2
    assert pd.isna(times[2])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024 10:00"], "day/month or month/day"),
        (["14:05:00"], "not a date and time"),
        (["2024-06-30T14:05Z", "2024-06-30T14:06"], "no time zone"),
    ],
)
def test_unclear_times_are_refused(read, cells, message):
    with pytest.raises(StenellaError, match=message):
        read("name,time\n" + "".join(f"A,{cell}\n" for cell in cells), "name", "time").times("time")


def test_a_columns_own_name_wins_over_an_alias(read):
    table = read("id,name,latitude\n7,'=A,1\n", "name", "lat", aliases={"name": ["id"], "lat": ["latitude"]})
    assert (table.text("name")[0], table.numbers("lat")[0]) == ("=A", 1)


def test_a_data_frame_reads_like_a_file():
    table = read_table(pd.DataFrame({"Name": ["A", "B"], "X": [0.1 + 0.2, np.nan]}), ["name", "x"], ["y"])
    np.testing.assert_array_equal(table.numbers("x"), [0.1 + 0.2, np.nan])
    assert "y" not in table


@pytest.mark.parametrize("text", ["name,Sigma (ms)\nA,2\n", "name,sigma_s\n,(ms)\nA,2\n", "name,sigma_s\n,ms\nA,2\n"])
def test_a_column_in_another_unit_is_refused(read, text):
    with pytest.raises(StenellaError, match=r"ms.*convert it"):
        read(text, "name", optional=["sigma_s"])


def test_a_dot_among_whole_numbers_between_semicolons_is_not_guessed(read):
    assert list(read("name;x\nA;0\nB;866.025\n", "x").numbers("x")) == [0, 866.025]
    with pytest.raises(StenellaError, match=r"line 3.*decimal or thousands"):
        read("name;x\nA;500\nB;1.000\n", "x").numbers("x")


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(
    "notes",
    [['"faint', "", "ok"], ['"faint', "", 'about 5"'], ['"', '"', '"'], ['"so-called" buzz', '"faint', '"b" c']],
)
def test_a_stray_quote_is_plain_text_and_swallows_no_row(read, separator, notes):
    rows = [["x", "note", "y"], *([str(number), note, "7"] for number, note in enumerate(notes))]
    table = read("".join(separator.join(row) + "\n" for row in rows), "x", "note", "y")
    assert (list(table.text("note")), list(table.numbers("x")), list(table.numbers("y"))) == (notes, [0, 1, 2], [7] * 3)


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_spreadsheets_quoted_cell_may_hold_commas_quotes_and_lines(read, separator):
    table = read(f'x{separator}note\n1{separator}"two, or ""three""\nfaint, far"\n2{separator}b\n', "x", "note")
    assert list(table.text("note")) == ['two, or "three"\nfaint, far', "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_no_break_space_in_a_name_is_a_space(read, encoding):
    table = read("name,x\nBuoy\u00a02,1\n\u00a0buoy 1\u00a0,2\n", "name", encoding=encoding)
    assert list(table.text("name")) == ["Buoy 2", "buoy 1"]
    assert list(table.choices("name", ["Buoy\u00a01", "Buoy 2"])) == [1, 0]
