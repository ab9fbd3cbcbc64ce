"""What `init` makes of exports as real systems write them."""

import json

import pytest

from scorestream.errors import ScorestreamError
from scorestream.features.starter import sampling
from scorestream.features.starter.guessing import collections, guess
from scorestream.features.starter.sampling import sample_files
from scorestream.features.starter.writing import definitions_text
from scorestream.model.definitions.load import loads

NOW = 1_735_689_600_000_000  # the start of 2025
A, B, C, D = (f"2024-03-{day} 09:00" for day in (13, 14, 15, 16))


@pytest.fixture
def drafts(save):
    def drafts(files, date_order=None):
        found = guess(sample_files([str(save(text, name)) for name, text in files.items()], "utf-8"), NOW, date_order)
        return found, loads(definitions_text(found, "utf-8"))

    return drafts


@pytest.fixture
def guessed(drafts):
    """The table, the sources and the doubts."""

    def guessed(text, name="export.csv", **options):
        (draft,), definitions = drafts({name: text}, **options)
        return definitions.tables[draft.name], definitions.sources, " ".join(draft.doubts)

    return guessed


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("header", "updated", "end"),
    [
        ("Issue key,Created,Resolved,Updated,Due date", "Updated", "Resolved"),
        ("Case Number,Date/Time Opened,Date/Time Closed,LastModifiedDate,x", "LastModifiedDate", '"Date/Time Closed"'),
        ("Unique Key,Created Date,Closed Date,Resolution Action Updated Date,Due Date", None, '"Closed Date"'),
        ("case_enquiry_id,open_dt,closed_dt,x,sla_target_dt", None, "closed_dt"),
        ("Clave de incidencia,Creada,Resuelta,Actualizada,Vencimiento", "Actualizada", "Resuelta"),
        ("order_id,order_purchase_timestamp,delivered_on,x,estimated_delivery_date", None, "delivered_on"),
    ],
)
def test_times_are_found_by_their_names(guessed, header, updated, end):
    table, sources, doubts = guessed(f"{header}\nT1,{A},{B},{C},{D}\nT2,{B},,{B},{D}\n")
    assert ((*table.key, table.created_at), table.updated_at, doubts) == (tuple(header.split(",")[:2]), updated, "")
    assert sources["open"].where == f"{end} IS NULL OR {end} >= period_end"
    assert sources["open"].complete_from is None


def test_times_are_found_by_their_values(guessed):
    start, day = 1_710_000_000_000, 86_400_000
    table, sources, doubts = guessed(
        lines({"ref": "a", "y": start + day, "x": start}, {"ref": "b", "x": start}), "a.jsonl"
    )
    assert (table.created_at, table.epoch_unit) == ("x", {"x": "ms", "y": "ms"})
    assert sources["open"].where == "y IS NULL OR y >= period_end"
    assert "'x'" in doubts and "'y'" in doubts


def test_a_time_that_varies_within_a_record_dates_its_changes(guessed):
    table, _, _ = guessed(f"Ticket,Status,When\nT1,new,{A}\nT1,closed,{B}\nT2,new,{A}\n")
    assert (table.key, table.updated_at) == (("Ticket",), "When")


def test_a_time_that_keeps_changing_is_no_beginning(guessed):
    changes = ({"op": "u", "after": {"id": 1, "seen": time}, "source": {"ts_ms": 1}} for time in (A, B))
    assert guessed(lines(*changes), "a.jsonl")[0].created_at is None


def test_the_times_of_a_nested_record_are_not_the_records_own(guessed):
    issue = {"id": 1, "milestone": {"id": 9, "closed_at": A}, "created_at": B, "closed_at": None, "state": "open"}
    _, sources, _ = guessed(lines(issue), "issues.jsonl")
    assert list(sources) == ["records", "new", "open"]
    assert sources["open"].where == "closed_at IS NULL OR closed_at >= period_end"


def test_placeholders_mean_no_time_and_a_bad_cell_is_reported(guessed):
    table, sources, doubts = guessed(
        f"id,created,closed_at\n1,{A},{B}\n2,{A},1900-01-01 00:00\n3,{A},soon\n4,{A},{C}\n"
    )
    assert table.null_values == ("1900-01-01 00:00",)
    assert "resolved" in sources and "'soon'" in doubts


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ("order_id,order_item_id,price\nA,1,10\nA,2,20\nB,1,30\n", ("order_id", "order_item_id")),
        (f"order_id,sku,updated_at\nA,x,{A}\nA,y,{B}\nB,x,{A}\n", ("order_id", "sku")),
        (f"customer_id,date,amount\n1,{A},5\n1,{B},6\n2,{A},7\n", ("customer_id", "date")),
        ("id,team,status\n1,a,new\n1,b,new\n2,a,new\n", ("id", "team")),
        ("id,team\n1,a\n1,a\n2,a\n", ("id",)),
        (f"ticket_id,comment_id,created,updated\n1,7,{A},{A}\n1,8,{B},{B}\n", ("comment_id",)),
        (f"event_id,ticket_id,status,updated\n7,1,new,{A}\n8,1,done,{B}\n", ("ticket_id",)),
    ],
)
def test_a_key_repeats_only_where_a_time_orders_its_rows(guessed, text, key):
    assert guessed(text)[0].key == key


def test_rows_that_nothing_tells_apart_are_refused(guessed):
    with pytest.raises(ScorestreamError, match="add a row number"):
        guessed("team,note\na,\na,x\n")


def test_a_state_is_trusted_only_from_the_day_of_the_export(guessed):
    _, sources, doubts = guessed(f"id,status,created,updated,resolved_at\n1,Done,{A},{C},\n2,,{B},{B},\n")
    assert {name: source.complete_from and source.complete_from.day for name, source in sources.items()} == {
        "records": None,
        "new": None,
        "open": 15,
    }
    assert sources["open"].where == "(status IS NULL OR status NOT IN ('Done'))"
    assert "estimated before 2024-03-15" in doubts
    assert guessed(f"id,status,updated\n1,New,{A}\n1,Done,{C}\n")[1]["open"].complete_from is None


def test_the_day_of_a_file_that_was_read_in_part_is_not_known(guessed, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_MESSAGES", 2)
    records = ({"id": number, "status": status, "updated": A} for number, status in enumerate(("New", "Done", "Done")))
    assert str(guessed(lines(*records), "a.jsonl")[1]["open"].complete_from) == "2025-01-01"


def test_a_record_that_ended_at_no_time_is_not_open_for_ever(guessed):
    _, sources, _ = guessed(f"id,status,created,closed_at\n1,Closed,{A},{B}\n2,Cancelled,{A},\n")
    assert sources["open"].where.endswith("(closed_at IS NULL AND status NOT IN ('Cancelled', 'Closed'))")
    assert sources["open"].complete_from


def test_a_planned_end_is_no_end(guessed):
    _, sources, _ = guessed(f"Id,IsClosed,CreatedDate,CloseDate\n1,true,{A},{B}\n2,false,{A},{C}\n")
    assert (sources["open"].where, "resolved" in sources) == ("IsClosed = FALSE", False)


@pytest.mark.parametrize(
    ("dates", "given", "order", "is_sure"),
    [
        ("3/1/2024 3/2/2024 3/9/2024", None, "mdy", False),
        ("1/3/2024 2/3/2024 9/3/2024", None, "dmy", False),
        ("3.1.2024 3.2.2024", None, "dmy", True),
        ("3/1/2024 3/2/2024", "dmy", "dmy", True),
    ],
)
def test_the_likelier_order_of_day_and_month_is_taken_and_said(guessed, dates, given, order, is_sure):
    text = "id,created\n" + "".join(f"{number},{date}\n" for number, date in enumerate(dates.split()))
    table, _, doubts = guessed(text, date_order=given)
    assert (table.date_order, "date_order" not in doubts) == (order, is_sure)


def test_columns_of_one_name_are_a_list(guessed):
    assert guessed("id,Sprint,Sprint\n1,a,b\n2,a,\n")[0].fields == {"Sprint": "list"}


def test_a_flattened_feed_takes_its_types_from_the_schema_and_no_updated_at(guessed):
    members = [
        {"field": "id", "type": "int32"},
        {"field": "zone", "type": "string"},
        {"field": "cost", "type": "double"},
        {"field": "updated_at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "closed_at", "type": "string", "name": "io.debezium.time.ZonedTimestamp"},
    ]
    row = {"id": 1, "zone": "7", "cost": 2, "updated_at": 1_710_000_000_000_000, "closed_at": None}
    table, _, _ = guessed(lines({"schema": {"type": "struct", "fields": members}, "payload": row}), "a.jsonl")
    assert (table.envelope, table.updated_at, table.epoch_unit) == ("debezium", None, None)
    assert table.fields == {"id": "integer", "cost": "decimal", "updated_at": "datetime", "closed_at": "datetime"}


def test_one_placeholder_shows_a_flattened_feed(guessed):
    rows = ({"id": 1, "updated_at": A, "body": body} for body in ("a", "b", "__debezium_unavailable_value"))
    table, _, _ = guessed(lines(*rows), "a.jsonl")
    assert (table.envelope, table.updated_at) == ("debezium", None)


def test_an_end_that_is_the_key_ends_nothing_and_an_impossible_name_is_no_field(guessed):
    table, sources, _ = guessed(f"closed,a::b\n{A},1\n{B},2\n")
    assert (table.fields, list(sources)) == ({"closed": "datetime"}, ["records"])


def test_references_need_values_that_fit_and_for_small_numbers_a_name(drafts):
    found, definitions = drafts(
        {
            "orders.csv": f"id,customer_id,items,agent,created\n1,1.0,2,u-77,{A}\n2,,1,u-78,{B}\n",
            "Order Lines.csv": "order_id,line,product_id\n1,1,90\n1,2,91\n2,1,92\n",
            "customers.csv": "id,name,country\n1,Acme,DE\n2,Bolt,FR\n",
            "products.csv": "id,name,country\n1,Nut,DE\n2,Screw,DE\n",
            "staff.csv": "id,team\nu-77,Desk\nu-78,Net\n",
        }
    )
    tables = definitions.tables
    assert {(own, name, one.table, *one.field) for own in tables for name, one in tables[own].references.items()} == {
        ("orders", "customer", "customers", "customer_id"),
        ("orders", "agent_record", "staff", "agent"),
        ("order_lines", "order", "orders", "order_id"),
    }
    assert tables["orders"].fields["customer_id"] == tables["customers"].fields["id"] == "integer"
    assert definitions.sources["order_lines_new"].where.startswith("order.created >= period_start")
    assert "customers_records" not in definitions.indicators
    assert list(collections(found)) == [None]


def test_exports_of_one_table_share_it(drafts):
    export = "id,status,created,updated\n1,{},{},{}\n2,New,{},{}\n".format
    files = {"desk-monday.csv": export("New", A, A, B, B), "desk-friday.csv": export("Done", A, D, B, B)}
    found, definitions = drafts(files | {"teams.csv": "id,name\na,b\n"})
    assert definitions.tables["desk"].key == ("id",)
    assert definitions.sources["desk_open"].complete_from.day == 14
    assert {table: len(paths) for table, paths in collections(found).items()} == {"desk": 2, None: 1}


def test_a_stray_word_among_numbers_is_named(guessed):
    table, _, doubts = guessed("id,cost,note\n1,5,a\n2,7.5,b\n3,pending,4\n4,9,c\n")
    assert "cost" not in table.fields
    assert "'cost' is left as text, since it holds 'pending'" in doubts
    assert "'note'" not in doubts


def test_a_reopened_record_that_kept_its_end_is_named(guessed):
    rows = [f"1,{A},{B},Closed", f"2,{A},{B},Reopened", f"3,{A},,Open", f"4,{B},,Open"]
    *_, doubts = guessed("\n".join(["id,created_at,resolved_at,status", *rows]))
    assert "1 of the records are open by their 'status' and yet have 'resolved_at'" in doubts


def test_a_page_with_several_arrays_is_refused_with_the_way_on(guessed):
    with pytest.raises(ScorestreamError, match="save the one that counts"):
        guessed(json.dumps({"tickets": [{"id": 1}], "users": [{"id": 9}]}), "page.json")
