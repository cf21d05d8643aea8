import re
import zipfile
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from gmodel.cli import main
from gmodel.errors import InputError
from gmodel.tables.options import FileOptions
from gmodel.tables.roles import find_estimates
from gmodel.tables.table import open_table, read_table

SCHOOLS = "school,estimate,se\n" + "".join(f"S{i},{i}.5,0.25\n" for i in range(20))


def opened(path, **options):
    return open_table(path, FileOptions(**options, flag_prefix="--"))


def book(path, rows, **more):
    with xlsxwriter.Workbook(path) as workbook:
        for name, content in {"scores": rows, **more}.items():
            sheet = workbook.add_worksheet(name)
            for i, row in enumerate(content):
                sheet.write_row(i, 0, row)
    return path


@pytest.mark.parametrize(
    "labels", [["Ann Lee", "Bo Yu"], ["7 | F | a", "8 | M | b"], ["A, 1", "B"]]
)
def test_a_lined_up_last_column_keeps_its_spaces(labels, save, either_size):
    lines = [f"{i:>4} {i - 1.5:>7.2f}  0.{i}1 {label}\n" for i, label in enumerate(labels, 1)]
    frame = read_table(save("; a run\n;NUM MEASURE ERROR LABEL\n" + "".join(lines)))
    assert frame.to_dict("list") == {
        ";NUM": [1, 2],
        "MEASURE": [-0.5, 0.5],
        "ERROR": [0.11, 0.21],
        "LABEL": labels,
    }


@pytest.mark.parametrize(
    "text",
    [
        "n x se name\n1 0.5 0.2 Ann Lee\n2 0.7 0.3 Bo Yu\n",
        "n x se name\n1 0.5 0.2 Pupil 1\n2 0.7 0.3 Pupil 2\n",
        "x,se,name\n0.5,0.2,Lee, Ann\n0.7,0.3,Yu, Bo\n",
        'id,x,name\n"a",0.5,Lee, Ann\n"b",0.7,Yu, Bo\n',
        "x\n1,5\n2,5\n",
    ],
)
def test_a_split_cell_is_not_taken_for_row_names(text, save):
    with pytest.raises(InputError, match=r"Line 2 .* cells where the header has"):
        opened(save(text))


@pytest.mark.parametrize(
    "header", ["person,101,205,317", "Name,12,7,30", "who,1,2,3", ",101,205,317", "id,0,1,2"]
)
@pytest.mark.parametrize("title", ["", "Form 2\n\n"])
def test_items_named_by_numbers(title, header, save):
    frame = read_table(save(f"{title}{header}\nA,0,1,1\nB,1,,0\nC,1,1,0\n"))
    assert (list(frame), len(frame)) == (header.split(","), 3)


@pytest.mark.parametrize(
    "text",
    [
        "  1  10.0  0.5\n  2   9.0  0.25\n",
        "A,10,0.5\nB,9,0.25\n",
        "A;10;0,5\nB;9;0,25\n",
        "A\t10\t0.5\nB\t9\t0.25\n",
        "\ufeffA,10,0.5\nB,9,0.25\n",
    ],
)
def test_a_file_with_no_header(text, save, either_size):
    with pytest.raises(InputError, match="--header-row 0"):
        opened(save(text))
    table = opened(save(text), header_row=0)
    assert table.columns == ["1", "2", "3"]
    assert_array_equal([table.numbers("2"), table.numbers("3")], [[10, 9], [0.5, 0.25]])


@pytest.mark.parametrize("first", ["A,900,800,700", "A,NA,,700", "A,1,0,1"])
def test_a_first_row_of_data_is_not_taken_for_a_header(first, save):
    with pytest.raises(InputError, match="no row of column names"):
        opened(save(f"{first}\nB,50,40,30\nC,20,10,15\n"))


def test_the_header_and_rows_to_skip_can_be_stated(save, tmp_path, either_size):
    rows = [["a", "b", "c"]] * 250 + [["school", 2019, 2020], ["", "pts", "pts"]]
    rows += [["A", 1, 2], ["B", 3, 4], ["C", 5, 6], ["All", 9, 12], ["x", "y", "z"]]
    text = '"Unclosed\n' + "".join(",".join(map(str, row)) + "\n" for row in rows[1:])
    for path in save(text), book(tmp_path / "a.xlsx", rows):
        frame = read_table(path, header_row=251, skip_rows=[252, 254, "256-"])
        assert frame.to_dict("list") == {"school": ["A", "C"], "2019": [1, 5], "2020": [2, 6]}


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (SCHOOLS + "Mean,10,0.25\nSD,6,0\n", "22,23"),
        (SCHOOLS + "N,20,20\nAverage:,10,0.25\nMax,19.5,0.25\n\nSource: us\n", "22,23,24"),
        (SCHOOLS + "Total (n = 20),200,5\n", "22"),
        (SCHOOLS.replace("S0,", "Overall,10,0.1\nS0,"), "2"),
    ],
)
def test_summary_rows_are_skipped_or_kept_on_request(text, rows, save, either_size):
    with pytest.raises(InputError, match=f"--skip-rows {rows} .* --keep-rows {rows}\\."):
        opened(save(text)).numbers("se")
    assert_array_equal(opened(save(text), skip_rows=rows).numbers("estimate"), np.arange(20) + 0.5)
    assert opened(save(text), keep_rows=rows).n_rows == 21 + rows.count(",")


@pytest.mark.parametrize(
    "text",
    [SCHOOLS + "SD,1,2\nMax,3,4\n", SCHOOLS + "P21,,\nP22,NA,NA\n", SCHOOLS + "P21,,\nP22,,\n"],
)
def test_last_rows_that_are_data_stay(text, save, either_size):
    table = opened(save(text))
    assert (table.n_rows, table.notes) == (22, [])


def test_a_subtotal_is_no_data_wherever_it_lies(save, either_size):
    lines = [f"s{i},{i},1" if i != 20 else "Sub-total,190,4" for i in range(60)]
    path = save("\n".join(["school,estimate,se", *lines]))
    with pytest.raises(InputError, match=r"summary .* line 22 \('Sub-total'\)"):
        read_table(path)
    assert len(read_table(path, skip_rows=22)) == len(read_table(path, keep_rows=22)) - 1 == 59


def test_a_label_that_recurs_is_no_summary(save):
    assert opened(save("scale,x\nPart,1\nTotal,2\nPart,3\nTotal,4\n")).n_rows == 4


def test_notes_below_are_skipped_with_a_note(save, tmp_path, either_size):
    table = opened(save(SCHOOLS + '"---"\n"Years: 2031, 2032"\nAsk us, or them\n'))
    assert table.n_rows == 20
    assert table.notes == ["Skipped the notes from line 22 of data.csv on ('---')."]
    rows = [["x", "se"], [1.5, 2], [2.5, 3], [], ["Made by the office"]]
    assert read_table(book(tmp_path / "a.xlsx", rows))["x"].tolist() == [1.5, 2.5]


def test_notes_longer_than_the_table(save):
    table = opened(save("Deaths\tN\n1\t20\n2\t30\n" + '"Note, on row 1; see 2"\n' * 60))
    assert_array_equal(table.numbers("N"), [20, 30])


def test_a_note_among_the_data_is_refused(save, either_size):
    with pytest.raises(InputError, match=r"Line 5 .* --skip-rows 5"):
        opened(save(SCHOOLS.replace("S3,", "Second term\nS3,"))).numbers("se")


def test_words_and_codes_for_missing(save, tmp_path, either_size):
    path = save('person,x,n\n-99,Withheld,3\nB,<10,-99\nC,-99.0,4\nD,"9,999+",5\nE,2.5,6\n')
    with pytest.raises(InputError, match="--missing Withheld"):
        opened(path).numbers("x")
    missing = ["withheld", "<10", -99, "9,999+"]
    assert_array_equal(opened(path, missing=missing).numbers("x"), [np.nan] * 4 + [2.5])
    frame = read_table(path, missing=missing)
    assert_array_equal(frame["n"], [3, np.nan, 4, 5, 6])
    assert frame["person"][0] == "-99"

    pl.DataFrame({"x": pl.Series([-9.9, 1], dtype=pl.Float32), "g": [-9.9, 2]}).write_parquet(
        tmp_path / "a.parquet"
    )
    table = opened(tmp_path / "a.parquet", missing=-9.9)
    assert_array_equal(table.numbers("x"), [np.nan, 1])
    assert table.labels("g").to_list() == [None, "2"]


def test_a_missing_label_is_missing_in_every_format(save, tmp_path):
    path = save('"x","group"\n1,"None"\n2,NA\n3,"Nan"\n')
    frame = read_table(path)
    pyreadstat.write_sav(frame.fillna(""), str(tmp_path / "a.sav"))
    for file in path, tmp_path / "a.sav":
        assert opened(file).labels("group").to_list() == ["None", None, "Nan"]
    assert frame["group"].isna().tolist() == [False, True, False]
    assert opened(path, missing="").labels("group")[1] == "NA"
    assert read_table(path, text="group")["group"][1] == "NA"


def test_repeated_headings_matter_only_if_used(save):
    table = opened(save("estimate,se,low,low\n1,2,3,4\n"))
    assert find_estimates(table.columns).spread == "se"
    with pytest.raises(InputError, match=r"'low \(column 3\)', 'low \(column 4\)'"):
        table.numbers("low")
    assert table.numbers("low (column 4)") == table.numbers("4") == 4
    with pytest.raises(InputError, match="Several columns"):
        find_estimates(opened(save("estimate,se,se,error\n1,2,3,4\n")).columns)


def test_a_file_has_one_decimal_mark(save, either_size):
    for text in "x;y\n0,5;1\n0.7;2\n", "x;y\n0,5;0.5\n1,5;0.25\n", 'x,y\n"0,5",0.5\n':
        with pytest.raises(InputError, match=r"lines? 2 .* one decimal mark"):
            opened(save(text)).numbers("x")
    with pytest.raises(InputError, match=r"line 3 \('0.7'\)"):
        opened(save("x;y\n0,5;1\n0.7;2\n"), decimal=",").numbers("x")
    late = "x;y\n" + "1;2\n" * 50 + "0,5;2\n"
    assert opened(save(late)).numbers("x")[-1] == 0.5


def test_a_message_names_the_flag_of_its_own_file(save):
    path = save("item,a,b\nq1,1.514,0.25\n")
    with pytest.raises(InputError, match=r"0\.25.*--items-decimal ,"):
        read_table(path, FileOptions(decimal=",", flag_prefix="--items-"))
    with pytest.raises(InputError, match="decimal=','"):
        read_table(path, decimal=",")


@pytest.mark.parametrize(
    "option", [{"skip_rows": "x"}, {"skip_rows": 0}, {"keep_rows": "5-3"}, {"header_row": 99}]
)
def test_bad_rows_are_named(option, save):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        opened(save(SCHOOLS), **option)


def test_false_among_numbers_is_not_zero(tmp_path):
    table = opened(book(tmp_path / "a.xlsx", [["x", "right"], [2.5, True], [False, False]]))
    assert_array_equal(table.numbers("right"), [1, 0])
    with pytest.raises(InputError, match=r"row 3 \('false'\)"):
        table.numbers("x")


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_do_not_depend_on_the_mark(decimal, tmp_path):
    path = book(tmp_path / "a.xlsx", [["x", "y"], [1.234, 1.234], ["0,5", "NA"], [1e-12, 0]])
    frame = read_table(path, decimal=decimal)
    assert_array_equal(frame, [[1.234, 1.234], [0.5, np.nan], [1e-12, 0]])


def test_formulas_need_their_values(tmp_path):
    def rewritten(old, new):
        with zipfile.ZipFile(path) as source, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as copy:
            for name in source.namelist():
                copy.writestr(name, re.sub(old, new, source.read(name)))
        return tmp_path / "b.xlsx"

    path = book(tmp_path / "a.xlsx", [["a"]], data=[["x", "se"], [4, "=A2/2"], [0, "=A3/2"]])
    for change in (b"^", b""), (b"<v>0</v>", b"<v/>"), (b'<v>0</v>| fullCalcOnLoad="1"', b""):
        with pytest.raises(InputError, match=r"never calculated.* B2"):
            opened(rewritten(*change))
    assert_array_equal(opened(rewritten(b"A2/2</f><v>0", b"A2/2</f><v>2")).numbers("se"), [2, 0])
    assert_array_equal(opened(rewritten(b' fullCalcOnLoad="1"', b"")).numbers("se"), [0, 0])


def test_parquet_types_reach_pandas_whole(tmp_path):
    moment = datetime(2030, 6, 1, 12, tzinfo=ZoneInfo("Asia/Tokyo"))
    columns = {
        "key": [2**60 + 1, None, 2**60 + 3],
        "count": [1, None, 3],
        "when": [moment, None, moment],
        "price": [Decimal("1.25"), None, Decimal("2.5")],
        "whole": [Decimal(2**60 + 1), Decimal(1), Decimal(2)],
        "__index_level_0__": ["a", "b", "c"],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    frame = read_table(tmp_path / "a.parquet")
    assert list(frame) == ["", "key", "count", "when", "price", "whole"]
    assert frame["key"].tolist() == [2**60 + 1, pd.NA, 2**60 + 3]
    assert (frame["when"][0], frame["when"][0].hour) == (moment, 12)
    assert_array_equal(frame[["count", "price"]], [[1, 1.25], [np.nan, np.nan], [3, 2.5]])
    assert frame["whole"].tolist() == [2**60 + 1, 1, 2]


def test_one_workbook_holds_answers_and_items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    b = np.linspace(-1, 1, 8)
    right = rng.normal(size=(60, 1)) - b > rng.logistic(size=(60, 8))
    answers = [["id", *"ABCDEFGH"], *([f"p{i}", *map(int, row)] for i, row in enumerate(right))]
    items = [["item", "a", "b"], *zip("ABCDEFGH", [1] * 8, b, strict=True)]
    book("test.xlsx", answers, items=items)
    for name, rows in ("answers.csv", answers), ("items.csv", items):
        pd.DataFrame(rows).to_csv(name, header=False, index=False)

    def run(line):
        return CliRunner().invoke(main, line.split())

    together = "fit test.xlsx --sheet scores --items test.xlsx"
    assert "--items-sheet" in run(together).stderr
    apart = run("fit answers.csv --items items.csv").stdout
    assert "60 rows" in apart
    assert run(f"{together} --items-sheet items").stdout == apart
