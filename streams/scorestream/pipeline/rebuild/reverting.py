"""An old copy of the definitions file must not undo an edit by accident."""

import logging

from scorestream.model.definitions.model import Definitions
from scorestream.storage import generations
from scorestream.storage.database import Store

log = logging.getLogger(__name__)


def unless_replaced(store: Store, definitions: Definitions, way_back: str = "--revert") -> Definitions:
    """These definitions, or with a warning the store's newest, if it has had these and replaced them."""
    with store.read() as connection:
        if not generations.was_replaced(connection, definitions):
            return definitions
        log.warning("The store has newer definitions than these, and they stay; %s goes back to these", way_back)
        return [generation for generation in generations.active(connection) if not generation.held][-1].definitions
