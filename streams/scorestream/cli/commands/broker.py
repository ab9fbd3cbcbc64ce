"""`scorestream broker`."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from scorestream.cli.options import current_settings


def command(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 9092,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the topics here. Without it they end with the broker.")
    ] = None,
) -> None:
    """Run a single-node Apache Kafka on loopback.

    Prints its address once it is ready, and runs until Ctrl-C. Needs Java 17 or later, and Maven the first time.
    """
    from scorestream.local.broker import LocalBroker

    current_settings()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LocalBroker(port, data) as broker:
        print(broker.address, flush=True)
        fate = f"are kept in {data}" if data else "end with it (--data keeps them)"
        print(f"Kafka is ready. Ctrl-C stops it; its topics {fate}.", file=sys.stderr)
        broker.wait()
