from scorestream.cli.options import current_settings
from scorestream.cli.output import note


def command() -> None:
    """Give this installation's topics and groups to this store, as after a restore. Another store's workers stop."""
    from scorestream.runtime.ownership import take_over
    from scorestream.storage.database import Store

    settings = current_settings()
    with Store(settings.store_url) as store:
        note(take_over(store, settings))
