"""Takes excluded fields out of the dead letters that were stored before they were excluded."""

from dataclasses import replace

import sqlalchemy as sa

from scorestream.pipeline.ingest.intake import decoder_for
from scorestream.pipeline.rebuild.letter_review import AT_ONCE, as_messages
from scorestream.storage import dead_letters, inputs, sent_letters, streams
from scorestream.storage.generations import Generation

_NO_REASON = "its reason was removed with the fields that the table excludes; it can be retried"


def clear_letters(connection: sa.Connection, generation: Generation) -> None:
    """For the transaction that serves the generation. The letters that change are published again."""
    d, every, files = generation.definitions, streams.every(connection), inputs.plain_files(connection)
    for table, number in generation.streams.items():
        if not d.tables[table].exclude:
            continue
        decoder, offsets = decoder_for(d, every[number], connection), dead_letters.offsets(connection, table)
        for start in range(0, len(offsets), AT_ONCE):
            letters = dead_letters.originals(connection, table, offsets[start : start + AT_ONCE])
            batch = decoder.without_excluded(given := as_messages(letters, files))
            assert batch.keys and batch.headers and given.headers
            rejected = {(one.input, one.offset): one for one in decoder.decode(batch).rejected}
            for letter, had, value, key, headers in zip(
                letters, given.headers, batch.values, batch.keys, batch.headers, strict=True
            ):
                if (value, key) != (letter.value, letter.key) or headers not in (had, letter.headers or None):
                    again = rejected.get(at := (letter.input, letter.offset))
                    reason = again.reason if again else _NO_REASON  # the old one may quote the field
                    cleared = replace(letter, value=value, key=key, headers=headers, reason=reason)
                    dead_letters.rewrite(connection, table, cleared)
                    sent_letters.detach(connection, table, at)
