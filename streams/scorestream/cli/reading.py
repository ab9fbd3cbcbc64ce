"""Opening the store for a command that reads scores."""

from collections.abc import Iterator
from contextlib import contextmanager

from scorestream.cli.output import note
from scorestream.clock import system_clock
from scorestream.errors import ScorestreamError
from scorestream.model.definitions.load import load_with_warnings
from scorestream.query.snapshot import Reader
from scorestream.settings import Settings
from scorestream.storage import generations
from scorestream.storage.database import Store


@contextmanager
def opened(settings: Settings) -> Iterator[Reader]:
    """It notes on stderr where the definitions file is not what the store serves."""
    with Store(settings.store_url, create=False) as store:
        if settings.config.is_file() and (remark := _difference(store, settings)):
            note(f"{settings.config} {remark}")
        yield Reader(store, system_clock)


def _difference(store: Store, settings: Settings) -> str | None:
    try:
        definitions = load_with_warnings(settings.config).definitions
    except ScorestreamError:
        return "has problems, which 'scorestream check' lists; the store's own definitions are used"
    with store.read() as connection:
        active = [generation.fingerprint for generation in generations.active(connection)]
        written, replaced = generations.fingerprint_of(definitions), generations.was_replaced(connection, definitions)
    if not active or written == active[0]:
        return None
    if written in active:
        return "is still being scored; until that is done, the earlier definitions are used"
    if replaced:
        return "is older than the store's definitions, which are used; 'run' or 'collect' with --revert goes back to it"
    return (
        "differs from the store's definitions, which are used; 'scorestream run', 'collect' or 'recollect' takes it up"
    )
