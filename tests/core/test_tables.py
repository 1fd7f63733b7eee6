import openpyxl
import pytest
from hypothesis import given, strategies as st

from rskg.core import InputError
from rskg.core.tables import delimited_text, read_tables, workbook_bytes

cells = st.text("ab =+-@',;\"|1湖\n", min_size=1, max_size=6).map(str.strip).filter(bool)
tables = st.lists(st.lists(cells, min_size=2, max_size=2), max_size=5).map(lambda rows: [["name", "kind"], *rows])


@given(tables, st.sampled_from(",;\t"))
def test_delimited_text_reads_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    path.write_text(delimited_text(rows, separator), encoding="utf-8")
    assert [row.cells for row in read_tables(path, {"name", "kind"})[0].rows] == rows


@given(tables)
def test_workbooks_read_back_and_hold_no_formula(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "t.xlsx"
    path.write_bytes(workbook_bytes({"one": rows}))
    assert [row.cells for row in read_tables(path)[0].rows] == rows
    assert {cell.data_type for row in openpyxl.load_workbook(path).active for cell in row} == {"s"}


def test_formulas_are_escaped_and_numbers_are_not():
    assert delimited_text([["=1+1", "@x", "+a", "-a", "-1.5"]]) == "'=1+1,'@x,'+a,'-a,-1.5\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a,b\nforêt,c".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("t.csv", b'a,b\n"open,c\nd,e\n', "row 2: a quotation mark"),
        ("t.csv", b"\n,,\n", "is empty"),
        ("t.xlsx", b"a,b", "xlsx workbook"),
    ],
)
def test_unreadable_tables_name_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_tables(tmp_path / name)
