"""`scorestream tokens`."""

from typing import TYPE_CHECKING, Annotated

import typer

from scorestream.cli.options import current_settings
from scorestream.cli.output import Format, FormatOption, note, print_rows
from scorestream.clock import system_clock, utc
from scorestream.errors import UsageError
from scorestream.suggest import did_you_mean

if TYPE_CHECKING:
    from scorestream.storage.database import Store

command = typer.Typer(no_args_is_help=True, help="Create, list and revoke tokens for the API and the pages.")


@command.command()
def create(
    name: str,
    roles: Annotated[
        list[str] | None, typer.Option("--role", metavar="ROLE", help="viewer (the default), admin or kafka_admin.")
    ] = None,
    domains: Annotated[
        list[str] | None, typer.Option("--domain", metavar="DOMAIN", help="Only this domain and those below it.")
    ] = None,
    new_domain: Annotated[bool, typer.Option("--new-domain", help="Allow a domain that has no records yet.")] = False,
) -> None:
    """Print a new token. It is shown only this once."""
    from scorestream.storage import tokens
    from scorestream.storage.database import Store

    with Store(current_settings().store_url) as store:
        if domains and not new_domain:
            _check_domains(store, domains)
        with store.write() as connection:
            first = not tokens.every(connection)
            secret = tokens.create(connection, name, roles or ["viewer"], domains or [], system_clock())
    print(secret)
    if first:
        note("This is the store's first token. From now on the API and the pages ask for one, on loopback too.")


def _check_domains(store: "Store", domains: list[str]) -> None:
    """A token for a misspelt domain would read final zeros."""
    from scorestream.features.producer_statistics.tables import listed
    from scorestream.query.snapshot import Reader
    from scorestream.runtime.operations.domains import known_domains
    from scorestream.storage import generations

    with store.read() as connection:
        if not generations.active(connection):
            return note("The store is empty, so the spelling of the domains cannot be checked.")
    with Reader(store, system_clock).snapshot() as snapshot:
        known = known_domains(snapshot) | {producer.domain for producer in listed(snapshot.connection, "producer")}
    for domain in domains:
        if domain and domain not in known:
            hint = did_you_mean(domain, known) or "."
            raise UsageError(f"there is no domain {domain!r}{hint} If its records are yet to come, add --new-domain")
    return None


@command.command("list")
def list_tokens(form: FormatOption = Format.table) -> None:
    """Print every token's name, roles and domains."""
    from scorestream.storage import tokens
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store, store.read() as connection:
        rows = [
            (
                token.name,
                ", ".join(token.roles),
                ", ".join(token.domains),
                *map(utc, (token.created_at, token.revoked_at)),
            )
            for token in tokens.every(connection)
        ]
    print_rows(["name", "roles", "domains", "created", "revoked"], rows, form)


@command.command()
def revoke(name: str) -> None:
    """Revoke a token. Its next request is refused, and whoever signed in with it is signed out."""
    from scorestream.storage import tokens
    from scorestream.storage.database import Store

    with Store(current_settings().store_url, create=False) as store, store.write() as connection:
        tokens.revoke(connection, name, system_clock())
    note(f"Revoked {name!r}")
