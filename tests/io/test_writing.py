import csv
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
import pytest

from gmodel.errors import InputError
from gmodel.io import spreadsheet
from gmodel.io.writing import check_output, write_table
from gmodel.tables import delimited
from gmodel.tables import table as tables
from gmodel.tables.options import FileOptions
from gmodel.tables.table import open_table, read_table

FORMATS = ["csv", "tsv", "parquet", "xlsx"]


@pytest.fixture
def table_of(tmp_path):
    def table_of(text, **options):
        (tmp_path / "in.csv").write_text(text, encoding="utf-8")
        return open_table(tmp_path / "in.csv", FileOptions(**options))

    return table_of


@pytest.fixture
def in_batches(monkeypatch):
    monkeypatch.setattr(tables, "SMALL_BYTES", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 8)
    monkeypatch.setattr("gmodel.tables.layout.TAIL_ROWS", 1)


def doubled(batch):
    return {"twice": 2 * batch.numbers("x")}


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            '"",name,x\n007,"Zoë, A",-1.50\n8, b ,NA\n',
            {},
            '"",name,x,twice\n007,"Zoë, A",-1.50,-3.0\n8, b ,NA,\n',
        ),
        (
            "tag;x;y\n1,2;-1,50;1.234,5\na,b;2;NA\n",
            {},
            'tag,x,y,twice\n"1,2",-1.50,1234.5,-3.0\n"a,b",2,NA,4.0\n',
        ),
        ("id;x\n1.234;1.234\n", {"decimal": ","}, "id,x,twice\n1.234,1234,2468.0\n"),
        ('items,x\n"1,2",0.5\n', {}, 'items,x,twice\n"1,2",0.5,1.0\n'),
    ],
)
def test_csv_has_cells_as_typed_but_decimal_points(text, options, expected, table_of, tmp_path):
    assert write_table(tmp_path / "out.csv", table_of(text, **options), doubled) == []
    assert (tmp_path / "out.csv").read_text(encoding="utf-8") == expected


@pytest.mark.parametrize("suffix", FORMATS)
def test_batches_come_back_in_order(suffix, table_of, tmp_path, in_batches):
    table = table_of(";code;x\n1;1;1\n2;2;2\n3;3;NA\n4;4;-Inf\n5;007;0,5\n")
    write_table(tmp_path / f"out.{suffix}", table, doubled)
    frame = read_table(tmp_path / f"out.{suffix}")
    assert list(frame) == ["", "code", "x", "twice"]
    assert frame["code"].tolist() == ["1", "2", "3", "4", "007"]
    np.testing.assert_array_equal(frame["twice"], [2, 4, np.nan, -np.inf, 1])
    np.testing.assert_array_equal(frame["x"], frame["twice"] / 2)


def test_parquet_stores_numbers_as_numbers(table_of, tmp_path):
    write_table(tmp_path / "out.parquet", table_of("id,n,x\n1,2,0.5\n"), doubled)
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == [("1", 2, 0.5, 1.0)]


RUNNABLE = ["=1+1", "=A1", " =A1", "+SUM(A1)", "-2+3", "@SUM(A1)", "-cmd|'/c x'!A0", "\t=1"]
HARMLESS = ["-1.5", "-1e+05", "-Inf", "-5%", "-", "-007", "+4930123", "@zoë", "-Ab_3-x", "a=b"]


def labelled(labels):
    return "=name,x\n" + "".join(f'"{label}",1\n' for label in labels)


@pytest.mark.parametrize("escape", [True, False])
def test_csv_escapes_only_what_could_run(escape, table_of, tmp_path):
    table = table_of(labelled(RUNNABLE + HARMLESS))
    notes = write_table(tmp_path / "out.csv", table, doubled, escape_formulas=escape)
    with (tmp_path / "out.csv").open(encoding="utf-8") as file:
        written = [row[0] for row in csv.reader(file)]
    assert written == ["'" * escape + text for text in ["=name", *RUNNABLE]] + HARMLESS
    assert ["9 cells" in note for note in notes] == [True] * escape


def test_excel_text_stays_text(table_of, tmp_path):
    labels = ["=1+1", "{=A1}", "-2+3", "http://example.org", "007", "<r><t>a</t></r>"]
    write_table(tmp_path / "out.xlsx", table_of(labelled(labels)), doubled)
    sheet = zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml").decode()
    assert "</f>" not in sheet
    assert "hyperlink" not in sheet
    assert read_table(tmp_path / "out.xlsx")["=name"].tolist() == labels


def test_excel_row_limit_is_refused_up_front(table_of, tmp_path, monkeypatch):
    monkeypatch.setattr(spreadsheet, "MAX_ROWS", 2)
    check_output(tmp_path / "out.xlsx", table_of("id,x\na,1\nb,2\n"))
    with pytest.raises(InputError, match="larger than an Excel sheet"):
        check_output(tmp_path / "out.xlsx", table_of("id,x\na,1\nb,2\nc,3\n"))


def test_a_clashing_column_is_kept(table_of, tmp_path):
    notes = write_table(tmp_path / "out.csv", table_of("x,twice,twice_input\n1,a,b\n"), doubled)
    assert (
        tmp_path / "out.csv"
    ).read_text() == "x,twice_input_input,twice_input,twice\n1,a,b,2.0\n"
    assert "twice_input_input" in notes[0]


def test_the_output_is_never_the_input(table_of, tmp_path):
    table = table_of("id,x\na,1\n")
    (tmp_path / "folder").mkdir()
    (tmp_path / "soft.csv").symlink_to(table.path)
    (tmp_path / "folder/hard.csv").hardlink_to(table.path)
    for name in "in.csv", "folder/../in.csv", "soft.csv", "folder/hard.csv":
        with pytest.raises(InputError, match="would overwrite"):
            write_table(tmp_path / name, table, doubled)
    for name, message in ("folder/new.csv", "inside the input"), ("in.csv", "would overwrite"):
        with pytest.raises(InputError, match=message):
            write_table(tmp_path / name, open_table(tmp_path / "folder"), doubled)
    assert table.path.read_text() == "id,x\na,1\n"


@pytest.mark.parametrize(("name", "message"), [("out.sav", "End its"), ("no/out.csv", "folder")])
def test_an_impossible_output_is_refused_up_front(name, message, table_of, tmp_path):
    with pytest.raises(InputError, match=message):
        check_output(tmp_path / name, table_of("id,x\na,1\n"))


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_interruption_leaves_the_old_output(suffix, table_of, tmp_path, in_batches):
    def interrupted(batch):
        if batch.start:
            raise KeyboardInterrupt
        return doubled(batch)

    out = tmp_path / f"out.{suffix}"
    out.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(out, table_of("id,x\n" + "a,1\n" * 9), interrupted)
    assert out.read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", out.name}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_is_a_message_and_leaves_nothing(table_of, tmp_path):
    table_of("x\n" + "".join(f"{i / 7}\n" for i in range(2000)))
    script = """
import resource
from gmodel.errors import InputError
from gmodel.tables.table import open_table
from gmodel.io.writing import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
for name in "a.csv", "a.parquet", "a.xlsx":
    try:
        write_table(name, open_table("in.csv"), lambda batch: {"y": batch.numbers("x")})
    except InputError as error:
        print(error)
"""
    printed = subprocess.check_output([sys.executable, "-B", "-c", script], cwd=tmp_path, text=True)
    assert printed.count("Cannot write") == 3
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_csv_and_parquet_need_no_pandas(table_of, tmp_path):
    table_of("id,x\na,1\n")
    script = """
import sys
from gmodel.tables.table import open_table
from gmodel.io.writing import write_table
for source, target in ("in.csv", "a.parquet"), ("a.parquet", "b.csv"):
    write_table(target, open_table(source), lambda batch: {"y": batch.numbers("x")})
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "b.csv").read_text() == "id,x,y_input,y\na,1,1.0,1.0\n"
