"""The notes that reading gives a table. Each is one sentence, however many messages it is about."""

AHEAD_NOTE = (
    "some changes are dated more than five minutes after their messages were sent, and count from the sending; "
    "if the feed writes local times, set the table's timezone"
)


def missing_note(field: str) -> str:
    return (
        f"the schema or header of some changes lacks the field '{field}', so it is unknown in the records that had "
        "it and empty in the others; if it has another name now, see the table's `renamed`"
    )


def vanished_note(field: str) -> str:
    return (
        f"the feed always had the field '{field}' and now lacks it, so it is read as empty; "
        "if it has another name now, see the table's `renamed`"
    )
