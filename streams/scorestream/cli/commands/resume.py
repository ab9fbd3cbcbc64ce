from scorestream.cli.options import current_settings
from scorestream.cli.output import note


def command(table: str) -> None:
    """Let a stopped table be read again: after max_errors, or without the messages that Kafka has lost."""
    from scorestream.clock import system_clock
    from scorestream.runtime.operations.resume import resume
    from scorestream.storage.database import Store

    settings = current_settings()
    with Store(settings.store_url, create=False) as store:
        note(resume(store, settings, table, system_clock))
