"""A Python function that expressions call as `script('name')`."""

from scorestream.definitions.base import Model
from scorestream.definitions.table import FieldType
from scorestream.definitions.values import Names


class Script(Model):
    function: str  # module:function or file.py:function
    fields: Names = ()
    returns: FieldType = "text"
    reads_period: bool = False

    # The loader fills these in, so that an edited script changes the definitions.
    path: str | None = None  # the source file, absolute
    digest: str | None = None  # SHA-256 of that file

    @property
    def module(self) -> str | None:
        """The module to import, or None where the definitions name a file."""
        place = self.function.rpartition(":")[0]
        return None if place.endswith(".py") else place

    @property
    def function_name(self) -> str:
        return self.function.rpartition(":")[2]
