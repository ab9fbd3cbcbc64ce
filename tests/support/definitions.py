"""Small definitions for tests."""

from textwrap import dedent

import pytest

from scorestream.model.definitions.load import DefinitionsError, loads

TICKETS = """
tables:
  ticket:
    key: id
    updated_at: updated
    fields: {amount: decimal, n: integer, tags: list, met: boolean, took: duration, resolved_at: datetime}
sources:
  all: {table: ticket}
  monthly: {table: ticket, frequency: monthly}
"""


def with_tickets(text):
    """The text, and after it a table `ticket` with the sources `all` and `monthly`."""
    return dedent(text) + TICKETS


def problems_in(text):
    with pytest.raises(DefinitionsError) as refusal:
        loads(dedent(text))
    return refusal.value.problems


def problem_in(text):
    """The only problem, as a user sees it."""
    problems = [str(problem) for problem in problems_in(text)]
    assert len(problems) == 1, problems
    return problems[0]
