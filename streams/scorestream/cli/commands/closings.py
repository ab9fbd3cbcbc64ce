from scorestream.cli.options import store_reader
from scorestream.cli.output import Format, FormatOption, print_rows


def command(form: FormatOption = Format.table) -> None:
    """List who closed and reopened periods, when and why, the latest first."""
    from scorestream.clock import utc
    from scorestream.storage import closings

    with store_reader() as reader, reader.store.read() as connection:
        entries = closings.log(connection)
    print_rows(closings.LOG_COLUMNS, [(utc(entry.at), *entry[2:]) for entry in entries], form)
