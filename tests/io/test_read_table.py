"""`read_table` gives the table that was written, or an error that says where and what to pass."""

import bz2
import csv
import gzip
import io
import lzma
import pickle
import re
import sys
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.io import arff

from mercer.io import read_table
from mercer.io._reader import rows, source


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "city": rng.choice(["Zürich", "New York", "L'Aquila"], 30),
            "code": rng.choice(["007", "120"], 30),
            "day": [f"2024-01-{day + 1:02}" for day in range(30)],
            "age": rng.integers(18, 80, 30),
            "ratio": np.r_[0.5, np.nan, rng.normal(size=28).round(2)],
        }
    )


def read(content, **options):
    Path("data").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table("data", **options)


def cells(table):
    return table.astype(object).where(table.notna(), None).to_numpy().tolist()


def zipped(*members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members:
            archive.writestr(name, content)
    return stream.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


PACKERS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda data: bytes(pa.compress(data, "zstd")),
    "zip": lambda data: zipped(("a/", ""), ("a/t.csv", data), ("__MACOSX/a/._t.csv", "x")),
}


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("writer", ["to_csv", "to_parquet", "to_excel"])
def test_formats(frame, writer, packer):
    getattr(frame, writer)(stream := io.BytesIO(), index=False)
    content = PACKERS[packer](stream.getvalue())
    pd.testing.assert_frame_equal(read(content), frame)
    if packer != "plain" or writer != "to_csv":
        with pytest.raises(ValueError, match=r"^data: .*cut short"):
            read(content[:-9])


LAYOUTS = {
    "single quotes": {"quotechar": "'", "quoting": csv.QUOTE_NONNUMERIC, "na_rep": "NA"},
    "single quotes and spaces": {"quotechar": "'", "quoting": csv.QUOTE_ALL, "sep": " "},
    "spaces": {"sep": " ", "na_rep": "NA"},
    "decimal commas": {"sep": ";", "decimal": ","},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(frame, layout):
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False, **LAYOUTS[layout])), frame)


@pytest.mark.parametrize("gaps", [[" ", "   "], ["\t", "\t\t"], ["\t", " ", " \t "], ["  ", "\t"]])
@pytest.mark.parametrize("header", [[], [["a", "b", "c", "d"]]])
def test_aligned_columns(rng, gaps, header):
    X = rng.normal(size=(40, 4)).round(2)
    lines = ["".join(f"{rng.choice(gaps)}{x}" for x in row).strip() for row in [*header, *X]]
    np.testing.assert_array_equal(read("\n".join(lines)), X)


def test_spaces_between_numbers_and_a_tab_before_a_name():
    table = read("".join(f'{at}.5   8   307.0\t"car {at % 3}"\n' for at in range(9)))
    assert cells(table) == [[at + 0.5, 8, 307, f"car {at % 3}"] for at in range(9)]


def test_two_tabs_around_a_gap_are_not_one():
    assert cells(read("1\t\t3\n4\t5\t\n7\t\t9\n")) == [[1, None, 3], [4, 5, None], [7, None, 9]]
    assert cells(read("a\tb\tc\n1\t\t3\n4\t5\t\n7\t8\t9\n")) == [
        [1, None, 3],
        [4, 5, None],
        [7, 8, 9],
    ]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("columns", [["city", "age", "ratio"], ["city", "code"]])
def test_header_one_name_short(frame, separator, columns):
    frame = frame[columns].rename("r{}".format)
    table = read(frame.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC))
    pd.testing.assert_frame_equal(table, frame.reset_index(names="Unnamed: 0"))


def test_a_title_one_cell_short_is_no_header():
    table = read("Survey, wave two\n\na,b,c\n" + "x,y,z\nu,v,w\n" * 3)
    assert (list(table), len(table)) == (["a", "b", "c"], 6)


@pytest.mark.parametrize("separator", ["\t", ", ", ";"])
def test_two_rows_below_two_titles(separator):
    content = "Exported: 2024-01-05\nRows: 5\n\n6.88|2021-06-09\n8.56|2021-02-17\n"
    table = read(content.replace("|", separator))
    assert cells(table) == [[6.88, "2021-06-09"], [8.56, "2021-02-17"]]


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "cell", ["one; two, three\nfour; five, six\nseven; eight, nine", "Lee, Ann, Dr", "a|b"]
)
def test_marks_inside_cells_are_no_separators(separator, cell):
    frame = pd.DataFrame({"x": np.arange(12) + 0.5, "note": cell, "y": [*"ab"] * 6})
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False, sep=separator)), frame)


def test_spaces_inside_a_cell_are_no_separators():
    lines = [[at + 0.5, f"+41 44 123 45 6{at}", "yes"] for at in range(9)]
    assert cells(read(pd.DataFrame(lines).to_csv(index=False, header=False))) == lines


def test_years_as_names():
    table = read("land,1990,1991,1992\n" + "".join(f"c{at},1.5,2,3\n" for at in range(9)))
    assert (list(table), len(table)) == (["land", "1990", "1991", "1992"], 9)


def test_a_name_that_is_also_a_value():
    table = read("type,colour,size\n" + "type,red,big\nother,red,big\n" * 6)
    assert (list(table), len(table)) == (["type", "colour", "size"], 12)


def test_rows_of_only_separators():
    assert cells(read(";;\na;b\n1;x\n2;y\n" + ";\n;;;\n" * 9)) == [[1, "x"], [2, "y"]]
    with pytest.warns(UserWarning, match="line 3: skipping 1 row"):
        assert cells(read("a,b\n1,x\n,\n2,y\n")) == [[1, "x"], [2, "y"]]


@pytest.mark.parametrize("rule", ["---,---", ",-", ":--,--:"])
def test_dashes_below_the_header_are_no_row(rule):
    assert cells(read(f"a,b\n{rule}\nx,1\ny,2\n")) == [["x", 1], ["y", 2]]


@pytest.mark.parametrize("table", ["dna\nACGT\nGGA\n", "x\n1\n2\n", "a,b\nx,1\ny,2\n"])
@pytest.mark.parametrize("above", ["", "Here it is:\n\n"])
def test_markdown_fences_are_no_rows(table, above):
    header = above.count("\n") + 2 if above else None
    pd.testing.assert_frame_equal(read(f"{above}```csv\n{table}```\n", header=header), read(table))
    assert cells(read("code\nx\n```\n")) == [["x"], ["```"]]


@pytest.mark.parametrize("footer", [2, 3, 4, 9])
def test_a_footer_that_takes_every_row(footer):
    with pytest.raises(ValueError, match="no rows"):
        read("Title\na,b\n1,2\n3,4\n", footer=footer)


def test_a_power_is_no_digit():
    with pytest.raises(ValueError, match=r"line 2, .*'10²' is not a number"):
        read("a,b\n10²,x\n1,y\n2,x\n3,y\n")


def test_a_first_row_with_gaps_is_no_title():
    assert cells(read("blue,,\nred,a,u\nblue,b,u\nred,a,v\n", header=False))[0] == [
        "blue",
        None,
        None,
    ]


def test_one_column_of_decimal_commas():
    content = "1,5\n-2,25\n3\n"
    with pytest.raises(
        ValueError, match=r'line 1: .1,5. could be one.*decimal="," or separator=","'
    ):
        read(content)
    assert (
        cells(read(content, decimal=",")) == cells(read(f"x\n{content}")) == [[1.5], [-2.25], [3]]
    )
    assert cells(read("1,5\n2,25\n", separator=",")) == [[1, 5], [2, 25]]


@pytest.mark.parametrize("late", ["007", '"007"', " 007"])
@pytest.mark.parametrize("place", [0, 1])
def test_one_late_code_makes_its_column_text(late, place):
    lines = [[str(at), str(at), "a 01"] for at in range(900)]
    lines[800][place] = late
    table = read("\n".join(map(",".join, [["a", "b", "c"], *lines])))
    assert table.iloc[[799, 800], place].tolist() == ["799", "007"]
    assert table.iloc[:, 1 - place].tolist() == list(range(900))


def test_text_stays_as_written_through_blocks_that_look_like_numbers():
    column = ["red", "blue"] * 400 + ["1.10"] * 2**18 + ["red"] * 2**17
    table = read("a,b,c,d\n" + "".join(f"{cell},TRUE,NA,\n" for cell in column), header=1)
    assert table.a.tolist() == column
    assert cells(table.iloc[:1, 1:]) == [["TRUE", None, None]]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("$1,200.50|-$3|", [1200.5, -3, None]),
        ("1,5 €|2 €|NA", [1.5, 2, None]),
        ("50%|2.5%|0%", [0.5, 0.025, 0]),
    ],
)
def test_a_unit_on_every_number(column, expected):
    content = "a\tb\n" + "".join(f"{cell}\tx\n" for cell in column.split("|"))
    assert [row[0] for row in cells(read(content))] == expected
    with pytest.raises(ValueError, match="not a plain, finite number"):
        read(f"{content}£4\tx\n")


def test_text_argument():
    content = "a,b\n1.10,1\nx,2\n3,3\n4,4\n"
    with pytest.raises(ValueError, match=r"line 3, column 1 \('a'\): 'x' is not a number.* text"):
        read(content)
    assert cells(read(content, text=["a", 2]))[:2] == [["1.10", "1"], ["x", "2"]]


NUMBERED = "".join(f"{at}.5,{at},{'xy'[at % 2]}\n" for at in range(30))


@pytest.mark.parametrize(
    ("content", "message", "options", "shape"),
    [
        (f"9.5,3,kind\n{NUMBERED}", "line 1: .*header=1 or header=False", {"header": 1}, (30, 3)),
        (f"a,b,c\n{NUMBERED}450,435,\n", "line 32: .*footer=1", {"footer": 1}, (30, 3)),
        ('a,b\n1.5,"2,5"\n2.5,"3"\n', 'line 2, column 2 .*decimal=","', {"decimal": ","}, (2, 2)),
        ('a,b\n1,"x\n2,y"\n3,z\n', 'line 2: .*quote="none"', {"quote": "none"}, (3, 2)),
        (
            "a,b\n1,Москва\n".encode("cp1251"),
            "line 2: .*its encoding",
            {"encoding": "cp1251"},
            (1, 2),
        ),
        (
            workbook(u=[["a", "b"]] + [[1, 2]] * 2, v=[["a", "b"]] + [[1, 2]] * 3),
            "'u', 'v'.* sheet",
            {"sheet": 2},
            (3, 2),
        ),
    ],
    ids=["header", "totals", "decimal", "quote", "encoding", "sheet"],
)
def test_an_ambiguous_file_names_what_settles_it(content, message, options, shape):
    with pytest.raises(ValueError, match=message) as caught:
        read(content)
    assert "--" not in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert read(content, **options).shape == shape


@pytest.mark.parametrize("word", ["Größe", "€uro", "it’s", "ação", "Ålesund", "þýðing", "µg"])
def test_western_text(word):
    assert cells(read(f"a,b\n1,{word}\n".encode("cp1252"))) == [[1, word]]


CELL = st.text("ab ,;\"'\n0é", max_size=5)


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(st.lists(CELL, min_size=3, max_size=3), min_size=1, max_size=8),
    st.sampled_from(",; "),
    st.data(),
)
def test_rows_agree_with_the_csv_module(monkeypatch, body, separator, data):
    monkeypatch.setattr(rows, "BLOCK", 16)
    lines = [["p", "q", "r", "s"]] + [["k", "m", "n", "z"]] * 12 + [["k", *row] for row in body]
    quoting = csv.QUOTE_ALL if separator == " " else data.draw(st.sampled_from([0, 1]))
    options = {"separator": separator, "quote": "double", "header": 1, "text": [1, 2, 3, 4]}

    def written(lines):
        writer = csv.writer(stream := io.StringIO(), delimiter=separator, quoting=quoting)
        writer.writerows(lines)
        return stream.getvalue()

    def tidy(cell):
        return (re.sub(" *\n *", "\n", cell) if separator == " " else cell).strip() or None

    assert cells(read(written(lines), **options)) == [[*map(tidy, row)] for row in lines[1:]]
    line = written(lines).count("\n") + 1
    odd = ["k", *body[0][:2]] if data.draw(st.booleans()) else ["k", *body[0], "more"]
    with pytest.raises(ValueError, match=rf"line {line}, column \d: it has {len(odd)} cells"):
        read(written([*lines, odd, lines[1]]), **options)


@pytest.mark.parametrize("cell", ["'a' and 'b'", "'90s", "rock 'n' roll", "5', 'x', 6'"])
def test_apostrophes_are_no_quotes(cell):
    assert cells(read(f"a\tb\n{cell}\t1\nx\t2\n\x1a")) == [[cell, 1], ["x", 2]]


def test_inch_marks_hide_no_separator():
    with pytest.raises(ValueError, match=r"line 5, column 3: it has 3 cells"):
        read('a,b\n1,5" nail\n2,x\n3,y\n4,5" nail,3" bolt\n')


ARFF = """% A comment
@RELATION toy
@attribute 'sepal length' NUMERIC
@attribute\tkind\t{a,b,007}

@DATA
1.5,a
?,007
% another
-2,?
"""


def test_arff_agrees_with_scipy():
    expected, _ = arff.loadarff(io.StringIO(ARFF))
    table = read(ARFF)
    np.testing.assert_array_equal(table["sepal length"], expected["sepal length"])
    assert cells(table[["kind"]]) == [["a"], ["007"], [None]]
    assert list(table.kind.cat.categories) == ["a", "b", "007"]


def test_arff_with_text_dates_and_sparse_rows():
    table = read(
        "@relation r\n@attribute n integer\n@attribute k {no, 'yes, é'}\n@attribute s string\n"
        '@attribute d date "dd/MM/yyyy HH:mm"\n@data\n'
        "3, 'yes, é', 'it\\'s 5%', \"02/01/2024 10:30\" % why\n{2 12, 3 ?}\n"
    )
    first = [3, "yes, é", "it's 5%", datetime(2024, 1, 2, 10, 30)]
    assert cells(table) == [first, [0, "no", "12", None]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,a,2", ", column 3: it has 3 values"),
        ("1", ", column 2: it has 1 value"),
        ("x,a", ", column 1 .*'x' is not a number"),
        ("1,c", ", column 2 .*'c' is not one of"),
        ("{2 1}", ": a sparse row"),
        ("1,a,{5}", ": .*weight"),
    ],
)
def test_arff_errors(row, message):
    with pytest.raises(ValueError, match=f"line 11{message}"):
        read(f"{ARFF}{row}\n")


def test_parquet_keeps_its_types():
    columns = {
        "digits": ["12", None],
        "id": [2**60 + 1, None],
        "flag": [True, None],
        "at": pa.array([datetime(2024, 1, 2, 3), None], pa.timestamp("us", "UTC")),
        "wait": [timedelta(hours=2), None],
        "kind": pa.array(["x", None]).dictionary_encode(),
        "day": [date(2024, 1, 2), None],
        "price": [Decimal("1.25"), None],
    }
    pq.write_table(pa.table(columns), "data")
    table = read_table("data")
    times = [pd.Timestamp("2024-01-02 03:00Z"), timedelta(hours=2)]
    first = ["12", 2**60 + 1, True, *times, "x", datetime(2024, 1, 2), 1.25]
    assert cells(table) == [first, [None] * 8]
    assert "".join(dtype.kind for dtype in table.dtypes) == "OibMmOMf"


def test_the_index_of_a_parquet_file_comes_first(frame):
    frame.set_index("day").to_parquet("data")
    pd.testing.assert_frame_equal(read_table("data"), frame.set_index("day").reset_index())


def test_a_workbook_keeps_its_types():
    lines = [["Title"], [], [None, "n", "day", "flag", "mixed", "code"]]
    lines += [[None, 1, date(2024, 1, 2), True, 1.234, "007"]]
    lines += [[None, "n/a", datetime(2024, 1, 3, 4), False, 2, 12]]
    with pytest.warns(UserWarning, match="reading the sheet 'data', and not 'notes'"):
        table = read(workbook(notes=[["Read me"]], data=lines, empty=[]))
    assert list(table) == lines[2][1:]
    assert cells(table) == [
        [1, datetime(2024, 1, 2), True, 1.234, "007"],
        [None, datetime(2024, 1, 3, 4), False, 2, "12"],
    ]


def test_a_stored_number_is_not_read_with_the_decimal_mark_of_text():
    lines = [["a", "b"], [1.234, "2,5"], [2.345, "3,5"], [3.456, 1.234]]
    with pytest.raises(ValueError, match=r"row 4, column 2 \('b'\)"):
        read(workbook(data=lines))
    assert cells(read(workbook(data=lines[:3]))) == [[1.234, 2.5], [2.345, 3.5]]


@pytest.mark.parametrize(
    ("module", "extra"), [("python_calamine", "excel"), ("pyarrow", "parquet")]
)
def test_an_absent_extra_is_named(frame, monkeypatch, module, extra):
    getattr(frame, f"to_{extra}")(stream := io.BytesIO())
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"^data: .*mercer's {extra} extra"):
        read(stream.getvalue())


def test_an_archive_must_hold_one_file():
    with pytest.raises(ValueError, match=r"2 files.*'a\.csv', 'b\.csv'"):
        read(zipped(("a.csv", NUMBERED), ("b.csv", NUMBERED)))


@pytest.mark.parametrize("packer", list(PACKERS)[1:])
def test_a_file_that_unpacks_to_too_much(monkeypatch, packer):
    monkeypatch.setattr(source, "_ALWAYS_UNPACKED", 10**6)
    with pytest.raises(ValueError, match="unpacks to over 1 MB and over 200 times"):
        read(PACKERS[packer](b"0,0\n" * 10**6))


def test_a_path_is_only_a_local_file():
    Path("a.csv").write_text(NUMBERED)
    for path in ("*.csv", Path("a.csv").resolve().as_uri()):
        with pytest.raises(FileNotFoundError):
            read_table(path)


@pytest.mark.parametrize(
    "options",
    [{"separator": "ab"}, {"quote": "'"}, {"decimal": ";"}, {"header": 0}, {"footer": -1}],
)
def test_bad_arguments(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        read(NUMBERED, **options)
