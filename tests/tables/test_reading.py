import csv
import io
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gmodel.errors import InputError
from gmodel.tables import delimited
from gmodel.tables import table as tables
from gmodel.tables.options import FileOptions
from gmodel.tables.table import read_table

CLEAN = "id,name,estimate,se\n007,Zoë,1.036,0.25\n008,李,-2.5,NA\n009,Al B,Inf,1e-12\n"
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ESTIMATE, SE = [1.036, -2.5, np.inf], [0.25, np.nan, 1e-12]


def open_table(path, **options):
    return tables.open_table(path, FileOptions(**options, flag_prefix="--"))


def cells(table):
    return pl.concat(batch.frame for batch in table)


def assert_is_clean(table):
    assert_array_equal(table.numbers("estimate"), ESTIMATE)
    assert_array_equal(table.numbers("se"), SE)
    assert cells(table)[table.column("id")].to_list() == ["007", "008", "009"]
    assert cells(table)[table.column("name")].to_list() == ["Zoë", "李", "Al B"]


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN[:-1],
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "decimal commas under a title": "Scores, 2024\nForm A, spring\n\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "title": "Scores,,,\n,,,\n" + CLEAN,
    "title with commas": "Scores, by form, school, class, year, and term\n" + CLEAN,
    "export details": "Year,2024\nBy,the office\n\n" + CLEAN,
    "group names": "Who,,Values,\n" + CLEAN,
    "dashes for units": f"{HEADER}\n,,-,-\n{BODY}",
    "blank rows": "\n" + CLEAN.replace("\n008", "\n\n  \n,,,\n008") + ",,,\n\n",
    "names": " ID ,Name,ESTIMATE ,SE\n" + BODY,
    "spaces after commas": CLEAN.replace(",", ", ").replace("Al B", '"Al B"'),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "trailing commas below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "quoted": '"' + CLEAN[:-1].replace(",", '","').replace("\n", '"\n"') + '"\n',
    "wide blank row": CLEAN + ",,,,,,\n",
    "comma after the header only": HEADER + ",\n" + BODY,
    "notes": CLEAN + "\nSource: the office, 2024\nRounded\n",
    "padded notes": CLEAN + "* Rounded,,,\nSee the report,,,\n",
    "lined up": " " + CLEAN.replace(",", "   ").replace("Al B", '"Al B"').replace("\n", " \n "),
    "minus sign": CLEAN.replace("-2", "−2"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_saved_forms_give_the_clean_result(form, save, either_size):
    table = open_table(save(SAVED_AS[form]))
    assert_is_clean(table)
    assert len(table.columns) == 4


@pytest.mark.parametrize(
    "text",
    [
        '"","F1","SE_F1"\n"1",2.5,0.5\n"2",-1,0.25\n',
        '"F1","SE_F1"\n"1",2.5,0.5\n"2",-1,0.25\n',
        '"F1" "SE_F1"\n"1" 2.5 0.5\n"2" -1 0.25\n',
        "F1\tSE_F1\n1\t2.5\t0.5\n2\t-1\t0.25\n",
    ],
)
def test_row_names_from_r(text, save):
    frame = read_table(save(text))
    assert frame.to_dict("list") == {"": ["1", "2"], "F1": [2.5, -1], "SE_F1": [0.5, 0.25]}


def test_what_is_skipped_is_noted_once(save, either_size):
    table = open_table(save("Scores\n" + CLEAN.replace("\n008", "\n\n,,,\n008")))
    assert_is_clean(table)
    assert table.notes == [
        "Took line 2 of data.csv as the header, skipping the text above.",
        "Skipped 2 blank rows.",
    ]


def test_a_first_row_without_numbers_is_data(save):
    table = open_table(save("id,estimate,se\nA,NA,NA\nB,,\nC,1,2\nD,3,4\n"))
    assert_array_equal(table.numbers("se"), [np.nan, np.nan, 2, 4])


def test_a_row_of_text_is_not_taken_for_the_header(save):
    table = open_table(save("id,estimate,note,\nA,NA,late,x\nB,2,late,x\nC,3,late,x\n"))
    assert_array_equal(table.numbers("estimate"), [np.nan, 2, 3])
    assert read_table(save("name\nAl B\nCy D\n"))["name"].tolist() == ["Al B", "Cy D"]


def test_numbered_items_are_a_header(save):
    assert open_table(save("person,1,2,3\nA,0,1,1\nB,1,,0\n")).columns == ["person", "1", "2", "3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\ufeff\n \n", "is empty"),
        ("estimate,se\n,\n", "no rows"),
        ("A,0.5,0.1\nB,0.7,0.2\n", "no row of column names"),
        (CLEAN + "010,Bo,1\n", "Line 5 of data.csv has 3 cells where the header has 4"),
        (CLEAN + "010,Lee, Bo,1,2\n", "Line 5 .* 5 cells .* quotation marks"),
        (CLEAN + '010,"Lee, Bo",1\n', "Line 5 .* 3 cells"),
        (CLEAN + '010,"Bo,1,2\n011,Cy,1,2\n', "line 5 .* not closed"),
        (CLEAN + '010,"Bo,1,2\n011,"Cy,1,2\n', "line 5 .* not closed"),
        ("id,estimate,se\nA,2,5,15\nB,3,5,10\n", "Line 2 .* 4 cells"),
        (CLEAN + "Total,,3,4\n", r"summary .* line 5 \('Total'\)"),
        (CLEAN + "\n010,Bo,abc,1\n", r"'estimate' .* line 6 \('abc'\) of data.csv"),
        ('id,estimate\nA,"1,234"\nB,56\n', r"line 2 \('1,234'\).*--decimal"),
        ("id;estimate\nA;1,234\nB;56\n", "--decimal"),
        ("id;estimate\nA;1.234\nB;56\n", "--decimal"),
        ("id;estimate;se\nA;1.234;0,5\nB;56;0,25\n", "--decimal"),
    ],
)
def test_messages_name_the_cause(text, message, save, either_size):
    with pytest.raises(InputError, match=message):
        open_table(save(text)).numbers("estimate")


@pytest.mark.parametrize(
    ("column", "decimal", "expected"),
    [
        (["1,234", "5"], ",", [1.234, 5]),
        (["1,234", "5"], ".", [1234, 5]),
        (["1.234", "5"], ",", [1234, 5]),
        (["1.234", "5"], ".", [1.234, 5]),
        (["1,234", "0,5"], None, [1.234, 0.5]),
        (["1.234,5", "1 234,5", "1.234.567"], None, [1234.5, 1234.5, 1234567]),
        (["1,234.5", " 2 ", "-inf", "+1E2"], None, [1234.5, 2, -np.inf, 100]),
        (["1", "NA", "n/a", ".", "", "NaN", "#N/A", "NULL"], None, [1] + [np.nan] * 7),
    ],
)
def test_numbers(column, decimal, expected, save):
    path = save("id;x\n" + "".join(f"A;{cell}\n" for cell in column))
    assert_array_equal(open_table(path, decimal=decimal).numbers("x"), expected)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_option(encoding, save):
    path = save("name,x\nZoë,1\n", encoding=encoding)
    with pytest.raises(InputError, match="--encoding"):
        open_table(path)
    assert read_table(path, encoding=encoding)["name"].tolist() == ["Zoë"]


@pytest.mark.parametrize(
    "option", [{"encoding": "nope"}, {"delimiter": "ab"}, {"decimal": ";"}, {"sheet": "1"}]
)
def test_bad_options_are_named(option, save):
    with pytest.raises(InputError, match=f"--{next(iter(option))}"):
        open_table(save(CLEAN), **option)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "sav", "dta", "rds"])
def test_a_damaged_or_foreign_file_is_refused(suffix, save):
    with pytest.raises(InputError, match="Cannot read"):
        open_table(save(CLEAN, f"data.{suffix}"))


@settings(max_examples=60)
@given(
    rows=st.lists(st.lists(st.text('a7é ,;"\n', max_size=4), min_size=2, max_size=2), max_size=8),
    block=st.integers(1, 100),
)
def test_cells_survive_any_block_size(rows, block, tmp_path_factory):
    rows = [["1", "2", "3"]] + [[*row, str(i)] for i, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text).writerows([["a", "b", "c"], *rows])
    path = tmp_path_factory.mktemp("blocks") / "data.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", block)
        table = open_table(path, delimiter=",")
    assert cells(table).fill_null("").rows() == list(map(tuple, rows))


def test_inch_marks_do_not_join_rows(save):
    table = open_table(save('name,x\n5" nail,1\npin,2\n6" nail,3\n'))
    assert cells(table).rows() == [('5" nail', "1"), ("pin", "2"), ('6" nail', "3")]


def test_batches_know_their_place(save, either_size):
    table = open_table(save("id,x\n" + "".join(f"A,{i}\n" for i in range(40))))
    assert (len(list(table)) == 1) == table.in_memory
    for batch in table:
        assert_array_equal(batch.numbers("x"), batch.start + np.arange(len(batch)))
    assert (table.n_rows, batch.progress) == (40, 1)


def test_a_file_that_changes_between_passes_is_refused(save, monkeypatch):
    monkeypatch.setattr(tables, "SMALL_BYTES", 0)
    table = open_table(save(CLEAN))
    save(CLEAN + "010,Bo,1,2\n")
    with pytest.raises(InputError, match="changed"):
        list(table)


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                sheet.write_row(i + 1, 1, row)
    return path


SHEET = [
    ["Scores"],
    [],
    ["id", "name", "Estimate ", "se", "day", "group"],
    ["007", "Zoë", 1.036, 0.25, date(2024, 1, 2), 12],
    [],
    ["008", "李", "-2.5", "NA", date(2024, 1, 3), 13],
    ["009", "Al B", "Inf", 1e-12, None, 14],
]


def test_excel_keeps_digits_dates_and_ids(tmp_path):
    table = open_table(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], scores=SHEET))
    assert_is_clean(table)
    assert cells(table)["day", "group"].row(0) == (date(2024, 1, 2), 12)
    assert cells(table)["group"].dtype == pl.Int64
    with pytest.raises(InputError, match=r"rows 5 \('Zoë'\), 7"):
        table.numbers("name")
    with pytest.raises(InputError, match="Date values"):
        table.numbers("day")


def test_a_number_that_excel_made_a_date_is_refused(tmp_path, caplog):
    rows = [["x", "empty", "flag"], [2.5, None, True], [date(2024, 5, 1), None, date(2024, 5, 1)]]
    table = open_table(workbook(tmp_path / "a.xlsx", scores=rows))
    with pytest.raises(InputError, match=r"row 4 \('2024-05-01"):
        table.numbers("x")
    assert not caplog.records


def test_several_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", first=[["a", "b"], [1, 2]], second=SHEET)
    with pytest.raises(InputError, match=r"first.*second.*--sheet"):
        open_table(path)
    assert_is_clean(open_table(path, sheet="Second"))
    assert read_table(path, sheet=1).to_dict("list") == {"a": [1], "b": [2]}


@pytest.mark.parametrize(
    ("suffix", "write"), [("sav", pyreadstat.write_sav), ("dta", pyreadstat.write_dta)]
)
def test_spss_and_stata(suffix, write, tmp_path):
    frame = pd.DataFrame({"id": ["007", "Zoë"], "school": [12.0, 13.0], "x": [0.1, np.nan]})
    write(frame, str(tmp_path / f"a.{suffix}"), variable_value_labels={"school": {12: "North"}})
    table = open_table(tmp_path / f"a.{suffix}")
    assert cells(table).write_csv() == "id,school,x\n007,12,0.1\nZoë,13,\n"
    assert_array_equal(table.numbers("x"), [0.1, np.nan])


def test_parquet_keeps_rows_of_nulls(tmp_path, either_size):
    pl.DataFrame({"x": [None, 1.5, None], "y": [None, 2, 3]}).write_parquet(
        tmp_path / "[a].parquet"
    )
    assert_array_equal(open_table(tmp_path / "[a].parquet").numbers("x"), [np.nan, 1.5, np.nan])


def test_a_partitioned_folder_reads_in_natural_order(tmp_path, save, either_size):
    save("", "school=007/_SUCCESS")
    pl.DataFrame({"x": [1, 2], "y": "a"}).write_parquet(tmp_path / "school=007/part.2.parquet")
    pl.DataFrame({"y": "b", "x": [3.5]}).write_parquet(tmp_path / "school=007/part.10.parquet")
    assert cells(open_table(tmp_path)).rows() == [
        (1, "a", "007"),
        (2, "a", "007"),
        (3.5, "b", "007"),
    ]


def test_the_files_of_a_folder_must_agree(tmp_path, save):
    save("id,x\nA,1\n", "a.csv")
    save("id,x\n", "b.csv")
    save("id,x\nB,2\n", "c.csv")
    assert_array_equal(open_table(tmp_path).numbers("x"), [1, 2])
    save("id,y\nC,3\n", "d.csv")
    with pytest.raises(InputError, match="same columns"):
        open_table(tmp_path)
    save("", "e.parquet")
    with pytest.raises(InputError, match=r"\.csv, \.parquet files"):
        open_table(tmp_path)


def test_read_table_parses_numbers_and_keeps_ids(save, either_size):
    path = save(
        "studentID;code;long;room;n;x\n"
        "1;12;12345678901234567;1,10;3;0,5\n2;007;2;1,1;4;NA\n3;5;3;1,2;5;2\n"
    )
    frame = read_table(path, text="Room")
    assert frame.iloc[0].tolist() == ["1", "12", "12345678901234567", "1,10", 3, 0.5]
    assert (frame["n"].dtype, frame["x"].dtype) == (np.int64, np.float64)


def test_read_table_does_not_guess(save):
    path = save('id,x\nA,"1,234"\nB,5\n')
    with pytest.raises(InputError, match=r"read_table\(\.\.\., decimal=','\)"):
        read_table(path)
    assert read_table(path, text=["x"])["x"].tolist() == ["1,234", "5"]


def test_real_files_read_as_pandas_reads_them(shared):
    paths = sorted((shared / "data").rglob("*.csv"))
    assert paths
    for path in paths:
        options = {"sep": ";", "decimal": ","} if "csv2" in path.name else {}
        expected, frame = pd.read_csv(path, **options), read_table(path)
        assert frame.shape == expected.shape
        for ours, theirs in zip(frame, expected, strict=True):
            if expected[theirs].dtype.kind == "f":
                np.testing.assert_allclose(frame[ours], expected[theirs], rtol=1e-11)
