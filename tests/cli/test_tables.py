"""A table as people save it gives the clean file's result, or an error that says where."""

import bz2
import gzip
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mercer


def european(text):
    return text.replace(",", ";").replace(".", ",")


def each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def each_cell(change):
    return each_line(lambda line: ",".join(map(change, line.split(","))))


def grouped(text, mark):
    return re.sub(r"\b(\d)(\d{3}[.,]\d+)", rf"\1{mark}\2", text)


SPELLINGS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "UTF-16 with tabs": lambda text: text.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-le"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "typographic minus": lambda text: text.replace("-", "−"),
    "decimal commas": european,
    "tabs and decimal commas": lambda text: european(text).replace(";", "\t"),
    "semicolons and points": lambda text: text.replace(",", ";"),
    "thousands points": lambda text: grouped(european(text), "."),
    "thousands spaces": lambda text: grouped(european(text), "\u00a0"),
    "thousands commas": lambda text: grouped(each_cell('"{}"'.format)(text), ","),
    "quotes and spaces": each_cell(' "{}" '.format),
    "spaces": each_cell("  {} ".format),
    "tabs after the commas": lambda text: text.replace(",", ",\t"),
    "title": lambda text: f"Survey, 2024\n\n{text}",
    "title as wide as the table": lambda text: f"Survey, 2024, wave, 3, final\n{text}",
    "padded title": lambda text: f"Survey,,,,\nRows:,60,,,\n,,,,\n{text}",
    "title and decimal commas": lambda text: f"Survey, 2024\n{european(text)}",
    "comments": lambda text: f"# a, b, c, d, e\n# {text}# the end\n",
    "declared separator": lambda text: "sep=|\n" + text.replace(",", "|"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n  \n") + ",,,,\n",
    "empty last column": each_line("{},".format),
    "separator after the header": lambda text: text.replace("\n", ",\n", 1),
    "separator after one row": lambda text: text.replace("yes\n", "yes,,\n", 1),
    "separator after each row": lambda text: re.sub("(yes|no)\n", "\\1,\n", text),
    "header in capitals": lambda text: re.sub(".*", lambda line: line[0].upper(), text, count=1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_same_result(cli, people, spelling):
    content = SPELLINGS[spelling](Path("people.csv").read_text(encoding="utf-8"))
    Path("other").write_bytes(content if isinstance(content, bytes) else content.encode())
    cli("fit people.csv -o clean --probability")
    cli("fit other -o model --probability --target label")
    expected = cli("predict clean people.csv --proba")
    assert cli("predict model people.csv --proba") == expected
    assert cli("predict clean other --proba") == expected


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_no_header(cli, people, separator):
    people.to_csv("bare", index=False, header=False, sep=separator)
    people.iloc[:1, :-1].to_csv("one", index=False, header=False)
    cli("fit people.csv -o named")
    assert "60 rows" in cli("fit bare -o model")
    expected = cli("predict named people.csv")
    assert cli("predict model bare") == cli("predict model people.csv") == expected
    assert cli("predict model one").split() == expected.split()[:2]
    assert "by position" in cli.warning("predict named bare")
    predicted = mercer.load("model").predict(pd.read_csv("bare", header=None, sep=separator))
    assert list(predicted) == expected.split()[1:]


@pytest.mark.parametrize("features", [["ratio"], ["age", "ratio"]])
def test_a_row_of_empty_cells_is_not_skipped_in_silence(cli, people, features):
    people[[*features, "label"]].to_csv("train", index=False)
    cli("fit train -o model")
    people.loc[[2, 5], features] = np.nan
    people[features].to_csv("data", index=False)
    assert "data, line 4: skipping 2 rows" in cli.warning("predict model data")


@pytest.mark.parametrize("names", [[0, 1, 2], [400, 410, "kind"]])
def test_numbers_as_names(cli, people, names):
    people[["income", "ratio", "label"]].set_axis(names, axis=1).to_csv("data", index=False)
    assert "60 rows" in cli("fit data -o model")
    assert mercer.load("model").predict(pd.read_csv("data")).shape == (60,)


@pytest.mark.parametrize("header", [True, False])
def test_only_text(cli, people, header):
    people[["city", "label"]].to_csv("data", index=False, header=header)
    assert "60 rows" in cli("fit data -o model")


ROWS = "a,b,c\n" + "".join(f"{row},{row * 1.5},{'xy'[row % 2]}\n" for row in range(20))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,oops,x", r", column 2 \('b'\): 'oops' is not a number.*--categorical 'b'"),
        ("1,-inf,x", r", column 2 .*finite"),
        ("1,1e999,x", r", column 2 .*finite"),
        ("1,(2.5),x", r", column 2 .*plain"),
        ('1,"2,5",x', r", column 2 .*'2,5'"),
        (",2,x", r", column 1 \('a'\): the value is missing.*--missing fill"),
        ("1,N/A,x", r", column 2 .*missing \('N/A'\)"),
        ("1,2", r", column 3: it has 2 cells"),
        ("1,2,5,x", r", column 4: it has 4 cells"),
        ('1,"2,x', r", column 3: .*quote"),
        ("1,2\0,x", r": .*NUL"),
    ],
)
def test_errors_give_the_true_line(cli, row, message):
    above = f'Title\n\n{ROWS}\n1,2,"two\nlines"\n'
    Path("bad.csv").write_text(f"{above}{row}\n3,4,y\n")
    line = above.count("\n") + 1
    error = cli.error("fit bad.csv -o model --missing error")
    assert re.match(f"error: bad.csv, line {line}{message}", error)
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \n\n", "empty"),
        (b"a,b\n", "one row"),
        (b"a,b\n1,x\n", "one row"),
        (b"a\n1\n2\n", "no column to learn from"),
        (b"a,b\n1,x\n2,x\n", "every target is 'x'"),
        (b'a,b\n1,x\n2,y\n3,"x\n4,y\n', "line 4: a quote is left open"),
        (b"a,a,b\n1,2,x\n2,1,y\n", "line 1: more than one column is named 'a'"),
        (b"a,b\nm,kg\n1,2\n3,4\n", "line 1: .*--header LINE"),
        (b"a;b\n1,234;x\n2,345;y\n", "line 2, column 1 .* 1234 or 1.234.*--decimal"),
        (b"a;b\n1.234;x\n2.345;y\n", "line 2, column 1 .*--decimal"),
        (b"a,b\n1,\x81\n2,y\n", "line 2: .*--encoding"),
        (b"PK\x03\x04", "workbook"),
        (gzip.compress(ROWS.encode(), mtime=0)[:-12], "cut short"),
    ],
)
def test_refusals(cli, content, message):
    Path("bad").write_bytes(content)
    assert re.search(f"^error: bad.*{message}", cli.error("fit bad -o model"))


@pytest.mark.parametrize(("mark", "mean"), [(",", 1.5), (".", 1500)])
def test_decimal_flag(cli, mark, mean):
    Path("data").write_text("a;b\n1,250;x\n1,750;y\n")
    cli("fit data -o model --decimal", mark)
    assert mercer.load("model").encoder_._encoding.offsets == [mean]


def test_other_columns_settle_the_decimal_mark(cli):
    Path("data").write_text("a;b;c\n1.250;0,5;x\n1.750;1,5;y\n")
    cli("fit data -o model")
    assert list(mercer.load("model").encoder_._encoding.offsets) == [1500, 1]


def test_reading_flags(cli):
    Path("data").write_bytes("p~q\nа~б\n1~да\n2~нет\n".encode("cp1251"))
    cli("fit data -o model --encoding cp1251 --separator ~ --header 2")
    assert list(mercer.load("model").classes_) == ["да", "нет"]


def test_names_of_rows_are_no_feature(cli, people):
    people.to_csv("indexed")
    assert "Column 1 has no name" in cli.warning("fit indexed -o model")
    assert list(mercer.load("model").feature_names_in_) == list(people.columns[:-1])


def test_nearly_unique_text(cli, people):
    people.insert(0, "name", [f"person {row % 58}" for row in range(60)])
    people.to_csv("data", index=False)
    assert "'name': because it identifies" in cli("fit data -o model")
    assert "'name', 'age'" in cli("fit data -o model --ignore NAME,3")
    assert "56 rarer levels pooled" in cli("fit data -o model --categorical name")
    assert "--target" in cli.error("fit data -o model --target name")


def test_common_word_among_few_numbers_is_a_category(cli, people):
    people.assign(city=np.resize(["2", "3", "4", "more"], 60)).to_csv("data", index=False)
    cli("fit data -o model")
    assert mercer.load("model").encoder_._encoding.categories[0].levels == ["2", "3", "4", "more"]


def test_rows_that_may_not_be_rows(cli):
    Path("totals").write_text("k,a,b\nu,1,1.5\nv,2,2.5\nu,3,3.5\nTotal,6,7.5\n")
    assert "line 5: this looks like a row of totals" in cli.error("fit totals -o model")
    assert "3 rows" in cli("fit totals -o model --footer 1")
    assert "4 rows" in cli("fit totals -o model --footer 0")
    Path("quotes").write_text(ROWS + '1,2,"x\n3,4,y"\n')
    assert "line 22: a quote runs on to line 23" in cli.error("fit quotes -o model")
    assert "21 rows" in cli("fit quotes -o model --quote double")
    assert "22 rows" in cli("fit quotes -o model --quote none")


def test_missing_word_among_text(cli, people):
    cli("fit people.csv -o model --missing error")
    people.loc[4, "city"] = "NA"
    people.to_csv("data", index=False)
    assert "line 6, column 1 ('city'): the value is missing" in cli.error("predict model data")
    assert "'NA' is read as text" in cli.warning("fit data -o model")
    cli("predict model data")


def test_stray_word_in_the_first_row(cli):
    Path("data").write_text("a,y\noops,u\n1,v\n2,u\n3,v\n4,u\n")
    assert "line 2, column 1 ('a'): 'oops'" in cli.error("fit data -o model")


def test_long_file_with_decimal_commas(cli, rng):
    frame = pd.DataFrame({"x": rng.normal(size=2500).round(2), "y": np.arange(2500) % 2})
    text = european(frame.to_csv(index=False))
    Path("data").write_text(text)
    cli("fit data -o model --landmarks 5")
    assert mercer.load("model").encoder_._encoding.offsets == pytest.approx([frame.x.mean()])
    Path("data").write_text(f"{text}1.5;0\n")
    assert "line 2502, column 1" in cli.error("fit data -o model")
