"""The table's settings for how values are written: its locale, list separator, working days and Excel's serials."""

from datetime import date, datetime, timedelta

import pytest

from tests.formats.feeding import accepted, decoder, messages, rows


def read(type, *cells, **settings):
    batch = messages(*({"id": 1, "x": cell} for cell in cells))
    return decoder({"x": type}, **settings).decode(batch).versions["x"].to_list()


DATES = {
    "es": {
        "05/mar/24 2:07 PM": (3, 5, 14, 7),
        "mar, 5 dic 2024 2:07 p. m.": (12, 5, 14, 7),
        "martes, 2 de abril de 2024": (4, 2),
        "mar 5, 2024": (3, 5),
        "05/sep/24": (9, 5),
        "5 sept. 2024": (9, 5),
        "5 Aug 2024": (8, 5),
        "2024-03-05T14:07:00+00:00": (3, 5, 14, 7),
    },
    "de": {
        "05/Mär/24 14:07": (3, 5, 14, 7),
        "Di., 5. März 2024": (3, 5),
        "5. Mrz 2024": (3, 5),
        "5. Okt. 2024": (10, 5),
    },
    "fr": {
        "05/févr./24 2:07 PM": (2, 5, 14, 7),
        "5 aout 2024": (8, 5),
        "mar. 5 juil. 2024": (7, 5),
        "5 jui 2024": None,
    },
    "pt-BR": {"05/out/24": (10, 5), "terça-feira, 5 de março de 2024": (3, 5)},
    "ru": {"5 марта 2024 г.": (3, 5), "05/мая/24 14:07": (5, 5, 14, 7)},  # noqa: RUF001
    "zh": {"05/十一月/24 2:07 下午": (11, 5, 14, 7), "2024年3月5日 下午2:07": (3, 5, 14, 7)},
    "ja": {"05/11月/24 14:07": (11, 5, 14, 7)},
}


@pytest.mark.parametrize("locale", DATES)
def test_a_locale_names_months_days_and_halves_of_the_day(locale):
    found = dict(zip(DATES[locale], read("datetime", *DATES[locale], locale=locale), strict=True))
    assert found == {cell: parts and datetime(2024, *parts) for cell, parts in DATES[locale].items()}


def test_a_foreign_month_without_a_locale_is_a_bad_value_that_says_so():
    (letter,) = decoder({"x": "date"}).decode(messages({"id": 1, "x": "02/abr/24"})).rejected
    assert letter.reason.endswith("set the table's locale")


def test_a_list_separator_splits_text_but_not_arrays():
    cells = ("a, b; c", ["d;e"], '["f", "g"]', "{h,i}")
    assert read("list", *cells, list_separator=";") == [["a, b", "c"], ["d;e"], ["f", "g"], ["h", "i"]]


@pytest.mark.parametrize(
    ("settings", "hours"), [({}, 194), ({"hours_a_day": 8}, 50), ({"hours_a_day": 7.5, "days_a_week": 4}, 39.5)]
)
def test_working_days_count_only_in_durations_that_people_write(settings, hours):
    expected = [timedelta(hours=count) for count in (hours, 24, 24, 1)]
    assert read("duration", "1w 1d 2h", "P1D", "1970-01-02 00:00:00", 3600, **settings) == expected


def test_excel_serials_are_local_times_to_the_second():
    cells = (45352.5, "45352,3784722222", 45352, 12)
    expected = [datetime(2024, 3, 1, 11), datetime(2024, 3, 1, 8, 5), datetime(2024, 2, 29, 23), None]
    assert read("datetime", *cells, epoch_unit="excel", timezone="Europe/Berlin") == expected
    assert read("date", 45352.9, epoch_unit={"x": "excel"}, timezone="Asia/Tokyo") == [date(2024, 3, 1)]
    assert read("datetime", 45352.5) == [None]


def test_text_is_trimmed_alike_in_messages_and_rows():
    record = {"id": " 1", "a": "open  ", "b": " ", "c": " n/a "}
    table = decoder(dict.fromkeys("abc", "text"), null_values="n/a")
    for batch in (messages(record), rows(record)):
        assert accepted(table, batch).select(*record).row(0) == ("1", "open", None, None)
