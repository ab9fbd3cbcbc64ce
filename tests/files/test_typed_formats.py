import gzip
import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

from scorestream.errors import ScorestreamError

UNLOAD = """<?xml version="1.0" encoding="UTF-8"?>
<unload>
<incident action="INSERT_OR_UPDATE"><id>1</id><team display_value="R&amp;D">a1</team></incident>
<sys_journal_field><id>j</id><value>note</value></sys_journal_field>
<incident action="INSERT_OR_UPDATE"><id>2</id><team display_value=""/></incident>
</unload>"""


def workbook(path, **sheets):
    formats = {datetime: "yyyy-mm-dd hh:mm", timedelta: "[h]:mm"}
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows):
                for column, cell in enumerate(cells, 1):
                    style = book.add_format({"num_format": formats.get(type(cell), "General")})
                    sheet.write(row, column, cell, style, *(["#DIV/0!"] if cell == "=1/0" else []))
    return path


def test_a_workbook_gives_the_fitting_sheet_with_its_row_numbers(read, tmp_path):
    rows = [[], ["Tickets"], ["ID", "Opened at", "Cost", "Spent"]]
    rows += [[1, datetime(2024, 3, 1, 8, 0, 1), 0.1 + 0.2, timedelta(hours=30)], [], ["x", None, "=1/0", "2:00"]]
    path = workbook(tmp_path / "a.xlsx", About=[["Exported today"]], Empty=[], Data=rows)
    assert read(path, {"id": "text", "opened_at": "datetime", "cost": "decimal", "spent": "duration"}) == {
        4: ("1", "2024-03-01 08:00:01", "0.3", "P1DT6H"),
        6: ("x", None, "#DIV/0!", "2:00"),
    }


@pytest.mark.parametrize(("from_1904", "serial"), [(False, 45352.375), (True, 43890.375)])
def test_a_serial_without_a_date_format_is_a_time(read, tmp_path, from_1904, serial):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"date_1904": from_1904}) as book:
        book.add_worksheet().write_column(0, 0, ["at", serial, 19783])
    assert list(read(tmp_path / "a.xlsx", {"at": "datetime"}).values()) == [("2024-03-01 09:00:00",), ("19783",)]


def test_a_serial_in_text_is_a_time_unless_the_table_sets_a_unit(read, save):
    path, columns = save("at;n\n45352,375;45352\n"), {"at": "datetime", "n": "integer"}
    assert read(path, columns) == {2: ("2024-03-01 09:00:00", "45352")}
    assert read(path, columns, epoch_unit="days") == {2: ("45352,375", "45352")}


def test_number_cells_take_the_tables_decimal_mark_and_text_cells_keep_theirs(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["cost"], [1.234], [-1.234], ["1.234"], ["1,5"], [123456789.5]])
    cells = [cell for (cell,) in read(path, {"cost": "decimal"}, decimal_mark=",").values()]
    assert cells == ["1,234", "-1,234", "1.234", "1,5", "123456789,5"]


def test_numbers_typed_as_text_with_commas_are_not_taken_for_number_cells(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["cost"], [1.234], ["1.234"], ["1.234,5"]])
    assert list(read(path, {"cost": "decimal"}).values()) == [("1.234",), ("1234",), ("1234.5",)]


def test_no_sheet_of_records_is_passed_over(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", May=[["id", "team"], [1, "a"]], June=[["id", "team"], [2, "b"]])
    with pytest.raises(ScorestreamError, match="'May' and 'June' fit the table alike"):
        read(path)


def test_a_stray_cell_is_read_unless_it_is_very_far(read, tmp_path):
    def with_stray(cell):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet("Data")
            sheet.write_column("A1", ["id", 1])
            sheet.write(cell, "x")
        return tmp_path / "a.xlsx"

    assert read(with_stray("Z5000"), {"id": "text"})[2] == ("1",)
    with pytest.raises(ScorestreamError, match="the sheet 'Data' spans far more cells"):
        read(with_stray("XFD1048576"))


def test_a_workbook_that_unpacks_out_of_proportion_is_refused(read, tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["id"], [1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", bytes(65 << 20))
    with pytest.raises(ScorestreamError, match="more than 100 times its size"):
        read(path)


def test_a_cell_that_an_open_document_repeats_without_end_is_refused(read, tmp_path):
    cell = '<table:table-cell table:number-columns-repeated="9000" office:value-type="float" office:value="1"/>'
    rows = f'<table:table-row table:number-rows-repeated="9000">{cell}</table:table-row>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<content><table:table table:name="S">{rows}</table:table></content>')
    with pytest.raises(ScorestreamError, match="spans far more cells"):
        read(tmp_path / "a.ods")


def test_parquet_cells_become_text_without_loss(read, save, tmp_path):
    cells = {
        "id": (7.0, "7"),
        "cost": (Decimal("12345678901234567890.1234567890"), "12345678901234567890.1234567890"),
        "at": (datetime(2024, 3, 1, 8, 0, 0, 123456, UTC), "2024-03-01T08:00:00.123456+00:00"),
        "day": (date(2024, 3, 1), "2024-03-01"),
        "spent": (timedelta(minutes=90), "PT1H30M"),
        "tags": (["a,b", "c"], '["a,b","c"]'),
        "active": (True, "true"),
        "gap": (float("nan"), None),
    }
    path = tmp_path / "a.parquet"
    pl.DataFrame([{name: cell for name, (cell, _) in cells.items()} | {"caller": {"name": "Ann"}}]).write_parquet(path)
    columns = dict.fromkeys([*cells, "caller.name"], "text")
    assert read(path, columns) == {1: (*(text for _, text in cells.values()), "Ann")}
    assert read(save(gzip.compress(path.read_bytes()), "a.parquet.gz"), columns) == read(path, columns)


def test_an_xml_export_gives_one_table(read, save):
    path = save(UNLOAD, "a.xml")
    columns = {"id": "text", "team": "text", "team.display_value": "text"}
    assert read(path, columns, name="tickets") == {1: ("1", "a1", "R&D"), 2: ("2", None, None)}
    assert read(path, {"value": "text"}, upstream_table="sys_journal_field") == {1: ("note",)}


def test_a_long_xml_export_keeps_every_record(read, save):
    records = [f"<incident><id> {number} </id></incident>" for number in range(1, 12_000)]
    records.append("<incident><id>z</id><team><value>a1</value><display_value>R</display_value></team></incident>")
    found = read(save(f"<unload>{''.join(records)}</unload>", "a.xml"), {"id": "text"})
    assert found == {number: (str(number),) for number in range(1, 12_000)} | {12_000: ("z",)}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xml", UNLOAD.replace("sys_journal_field", "problem"), "incident, problem; name one in.*`upstream_table`"),
        ("a.xml", UNLOAD.replace("INSERT_OR_UPDATE", "DELETE"), "deletes a record"),
        ("a.xml", UNLOAD[:-20], "not well-formed XML"),
        ("a.xml", '<!DOCTYPE u [<!ENTITY e "x">]><u><t><id>&e;</id></t></u>', "entities, which are never expanded"),
        ("a.xml", "<a>" * 100, "nest deeper"),
        ("a.xml", UNLOAD.replace("note", "<a>" * 62 + "</a>" * 62), "nest deeper"),
        ("a.xml", "<html><body>Please log in</body></html>", "no records"),
        ("a.parquet", b"PAR1\x15 cut short", "cannot be read as Parquet"),
        ("a.xls", b"\xd0\xcf\x11\xe0 cut short", "cannot be read as a workbook"),
    ],
    ids=["mixed", "deletion", "cut", "entity", "deep", "deep and closed", "page", "parquet", "workbook"],
)
def test_a_fault_stops_the_file_and_is_named(read, save, name, content, message):
    with pytest.raises(ScorestreamError, match=message):
        read(save(content, name))
