import csv
import gzip
import io
import sys
import zipfile

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from scorestream.connectors.files import delimited, opening
from scorestream.connectors.files.reader import read_file
from scorestream.engine.versions import OFFSET
from scorestream.errors import ScorestreamError, UsageError
from scorestream.model.definitions.table import Table

CLEAN = "id,team,note\n1,North,a\n2,,b\n"
AMOUNTS = {"id": "text", "amount": "decimal"}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        "id,team,note,\n1,North,a\n2,,b\n",
        "id,team,note\n1,North,a,\n2,,b,\n",
        "sep=^\n" + CLEAN.replace(",", "^"),
        "Tickets, by team\nExported by,Ann\n\n" + CLEAN,
        "Tickets;;\n;;\n" + CLEAN.replace(",", ";"),
        CLEAN + "\n,,\n  \n",
        CLEAN + "\ufeffid,team,note\n",
        CLEAN + "Total,,2\n",
        CLEAN.replace("note", "::offset"),
        CLEAN.replace("note", "*"),
        " ID ,Team,Note\n1,North,a\n2,,b\n",
        '"id", "team", "note"\n"1", "North", "a, b"\n"2", "", "b"\n',
        'id;team;note\n1;North;a, b, c, d\n2;;5" disk, or 3" disk\n',
    ],
)
def test_a_file_reads_alike_however_it_was_saved(read, save, text):
    assert list(read(save(text)).values()) == [("1", "North"), ("2", None)]


@pytest.mark.parametrize(
    "text",
    [
        'a,b,c\n1,0|x,"one\n!p|w!\n!q|w!"\n2,0|y,\n',
        'a,b,c\n1,"d;u;one\nd;u;two\nd;u;three",\n2,"d;u;four",\n',
        "a,b,c\n1,0|x,\n2,0|y,\n3,0|z,\n4,0|w,,,\n5,0|v\n6,0|u,\n",
        "Sales, March\na;b;c\n1;1,5;x\n2;2,5;y\n",
        "a\tb\tc\n1\tx, y, z, w\t\n2\tp, q, r, s\t\n",
    ],
)
def test_without_definitions_the_separator_fits_the_header_and_most_rows(save, text):
    (batch,) = read_file(save(text), Table(key="a"), {}, input_id=0, loaded_at=0)
    assert batch.cells.columns[:3] == ["a", "b", "c"]


def test_offsets_are_the_lines_that_rows_start_on(read, save):
    path = save('Report\n\nid,team\n1,"North\r\n\r\nEast"\n\n2,"say ""hi"""\n')
    assert read(path) == {4: ("1", "North\n\nEast"), 8: ("2", 'say "hi"')}


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    cells=st.lists(st.text('ab,;"\n é', max_size=6), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    block=st.integers(1, 40),
)
def test_what_a_csv_writer_wrote_comes_back_at_any_block_size(read, save, monkeypatch, cells, separator, block):
    monkeypatch.setattr(opening, "BLOCK", block)
    text, expected = io.StringIO(), {}
    writer = csv.writer(text, delimiter=separator)
    writer.writerow(["team", "id"])
    for number, cell in enumerate(cells):
        expected[text.getvalue().count("\n") + 1] = (str(number), cell.strip() or None)
        writer.writerow([cell, number])
    assert read(save(text.getvalue())) == expected


def test_headers_take_the_definitions_spelling(read, save):
    columns = {"id": "text", "opened_at": "datetime", "Issue Type": "text"}
    assert read(save("ID,Opened At,issue_type\n1,x,y\n"), columns) == {2: ("1", "x", "y")}


def test_an_exact_name_wins_over_a_like_one(read, save):
    assert read(save("id,Team,team\n1,label,code\n")) == {2: ("1", "code")}


def test_repeated_columns_make_a_list(read, save):
    path = save("id,Labels,Labels\n1,a,b\n2,,\n")
    assert read(path, {"id": "text", "Labels": "list"}) == {2: ("1", "a,b"), 3: ("2", None)}


def test_accents_compose(read, save):
    assert read(save("id,team\n1,Cafe\u0301\n")) == {2: ("1", "Caf\u00e9")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,team,note\n1,North,a\n2,b\n3,x\n", "line 3 has 2 cells where the header on line 1 has 3; most rows"),
        ('id,team,note\n1,North,"a\n2,South,b\n3,West",c\n4,x,y\n', "line 2 has 4 cells .* spans several lines"),
        ("team,note\nNorth,a\n", "need a column 'id'"),
        ('id,team,note\n1,"North,a\n2,South,b\n3,"West",c\n', "line 2 is not closed"),
        ('id,team\n1,North\n2,"Sou', "line 3 is not closed"),
        ("id,teams\n1,North\n", "need a column 'team'; did you mean 'teams'"),
        ("id,teams\n", "need a column 'team'"),
        ("id,team,team\n1,a,b\n", "columns 2 and 3 both stand for 'team' and differ in row 2"),
        ("id,team\n1,Café\n".encode("cp1252"), "set the table's `encoding`"),
        ("id,team\n1,a\n".encode("utf-16"), "set the table's `encoding`"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be read to its end"),
    ],
)
def test_a_fault_stops_the_file_and_is_named(read, save, text, message):
    with pytest.raises(ScorestreamError, match=f"export.csv.*{message}"):
        read(save(text))


@pytest.mark.parametrize("name", ["export.csv", "export.json", "export.jsonl"])
@pytest.mark.parametrize("text", ["", "\n\n"])
def test_an_empty_file_has_no_records(read, save, name, text):
    assert read(save(text, name)) == {}


@pytest.mark.parametrize("block", [60, 1 << 20])
def test_ragged_rows_keep_their_places_and_their_text(save, monkeypatch, block):
    monkeypatch.setattr(opening, "BLOCK", block)
    lines = [f"{n}" if n % 7 == 0 else f"{n},North,East" if n % 11 == 0 else f"{n},North" for n in range(50)]
    batches = list(
        read_file(save("\n".join(["id,team", *lines])), Table(key="id"), {"id": "text"}, input_id=0, loaded_at=0)
    )
    assert [line for batch in batches for line in batch.offsets[OFFSET]] == list(range(2, 52))
    assert [value.decode() for batch in batches for value in batch.values] == [
        f'{{"id":"{n}","team":"North"}}' if line.endswith("North") else line for n, line in enumerate(lines)
    ]


def test_a_row_past_the_limit_is_refused(read, save, monkeypatch):
    monkeypatch.setattr(opening, "BLOCK", 50)
    monkeypatch.setattr(delimited, "LONGEST_RECORD", 100)
    with pytest.raises(ScorestreamError, match="line 2 is longer than the limit"):
        read(save('id,team\n1,"open\n' + "2,b\n" * 100))


@pytest.mark.parametrize("encoding", ["windows-1252", "utf-16"])
def test_the_encoding_is_a_setting(read, save, encoding):
    assert read(save("id,team\n1,Café €\n".encode(encoding)), encoding=encoding) == {2: ("1", "Café €")}


def test_a_missing_file_is_wrong_usage(read, tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        read(tmp_path / "absent.csv")


def test_gzip_zip_and_standard_input(read, save, monkeypatch, tmp_path):
    expected = read(save(CLEAN))
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("export.csv", CLEAN)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert read(save(gzip.compress(CLEAN.encode()), "export.CSV.gz")) == expected
    assert read(tmp_path / "export.zip") == expected
    assert read("-") == expected


def amounts(read, save, separator, cells, kind="decimal", **table):
    text = f"id{separator}amount\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))
    return [amount for _, amount in read(save(text), AMOUNTS | {"amount": kind}, **table).values()]


@pytest.mark.parametrize(
    ("separator", "cells", "expected"),
    [
        (";", ["1,5", "-0,125", "7", "n/a"], ["1.5", "-0.125", "7", "n/a"]),
        (";", ["3,125", "(0,0)", "10,00 €"], ["3.125", "0", "10"]),
        (";", ["1.234,5", "1.234", "1\u00a0234,5"], ["1234.5", "1234", "1234.5"]),
        (";", ["1.5", "1.234"], ["1.5", "1.234"]),
        (",", ["1.234"], ["1.234"]),
        (",", ["1,234.5", "1,234"], ["1234.5", "1234"]),
        ("\t", ["1,5", "1,234"], ["1.5", "1.234"]),
    ],
)
def test_the_decimal_mark_is_worked_out_from_the_file(read, save, separator, cells, expected):
    assert amounts(read, save, separator, cells) == expected


@pytest.mark.parametrize(
    ("separator", "cells", "kind"),
    [
        (";", ["1.234"], "decimal"),
        (";", ["1,5", "1.234"], "decimal"),
        (";", ["1.234 €"], "decimal"),
        (";", ["1,5", "1.5", "1,234"], "decimal"),
        (",", ["1,234"], "decimal"),
        (";", ["1,000"], "integer"),
    ],
)
def test_a_number_that_reads_either_way_names_the_setting(read, save, separator, cells, kind):
    with pytest.raises(ScorestreamError, match=f"line {len(cells) + 1}: amount is {cells[-1]}.*`decimal_mark`"):
        amounts(read, save, separator, cells, kind)


def test_a_given_decimal_mark_is_left_to_the_decoder(read, save):
    assert amounts(read, save, ";", ["1.234", "1,5"], decimal_mark=",") == ["1.234", "1,5"]


@pytest.mark.parametrize("width", [250, 251, 252, 501, 5000])
def test_the_cells_of_wide_rows_are_counted(width):
    def row(cells):
        return ",".join(cells) + "\n"

    fitting = [row(["a"] * width), row(['"a,""\nb"'] * width), row([""] * width)]
    others = [row(["a"] * count) for count in (1, width - 1, width + 1, width + 250, max(1, width - 250))]
    others += [row(['a"b', *["a"] * (width - 1)]), row(['"a,b"', *["a"] * (width - 2)])]
    verdicts = pl.DataFrame({"text": fitting + others}).select(delimited.Dialect(",").is_regular(width))
    assert verdicts["text"].to_list() == [True] * len(fitting) + [False] * len(others)


@pytest.mark.parametrize("header", ["id,team", "No,Teams", "no, TEAMS "])
def test_a_renamed_column_is_read_under_either_name(read, save, header):
    found = read(save(f"Tickets,by team\n{header}\n1,North\n"), renamed={"no": "id", "teams": "team"})
    assert list(found.values()) == [("1", "North")]
