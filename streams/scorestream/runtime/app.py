"""Declares agents, finds them, and adds them to a Faust app."""

import asyncio
import importlib
import logging
import tempfile
from collections.abc import Awaitable, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import faust
from faust.app.base import BootStrategy

from scorestream import features
from scorestream.cluster_names import qualified
from scorestream.connectors.kafka.clusters import named_clusters
from scorestream.runtime.channels import Batches, Channel, Every
from scorestream.runtime.worker import Stopped, Worker, current_agent
from scorestream.settings import Role, Settings


@dataclass(frozen=True)
class Agent:
    """Decorates `async def name(stream, worker)`. Whatever blocks must go through `worker.call`."""

    channel: Every | Batches
    name: str = ""  # by default, the function's
    role: Role | None = "upkeep"  # None for every worker
    writes: bool = False  # to Kafka, so a read-only worker goes without it
    per_cluster: bool = False  # each named cluster has a copy of it, so that an outage of one holds up no other
    when: Callable[[Worker], bool] | None = None  # it waits until this step gives True
    last: Callable[[Worker], object] | None = None  # what is left to do when `run --until-caught-up` ends
    body: Any = None

    def __call__(self, body: Callable[[Any, Worker], Awaitable[None]]) -> "Agent":
        return replace(self, body=body, name=self.name or body.__name__.replace("_", "-"))


def find_agents(settings: Settings) -> list[Agent]:
    """Those that a worker with these settings runs, by name. A module declares them at its top level."""
    names = ["scorestream.runtime.stages", *features.modules("agent")]
    found = [one for name in names for one in vars(importlib.import_module(name)).values() if isinstance(one, Agent)]
    ours = [one for one in found if one.role in (None, *settings.roles) and not (one.writes and settings.read_only)]
    named = named_clusters(settings)
    ours += [replace(one, name=qualified(one.name, cluster)) for one in ours if one.per_cluster for cluster in named]
    return sorted(ours, key=lambda one: one.name)


def add_agents(app: faust.App, worker: Worker, agents: Iterable[Agent]) -> Callable[[], Awaitable[None]]:
    """Gives a function that waits until the worker is told to stop and the agents have ended."""
    running: list[asyncio.Task[Any]] = []

    async def run(one: Agent, channel: Channel, stream: Any) -> None:
        # Faust would restart a failed agent without its batch, and knows no panic in Polars, which is not an Exception.
        running.extend(filter(None, [asyncio.current_task()]))
        current_agent.set(one.name)
        try:
            async with aclosing(channel.values):
                if one.when:
                    async for _ in Every(15.0).values(worker, one.name):
                        if await worker.call(one.when, worker, timed=False):
                            break
                    else:
                        return
                worker.agent_names.append(one.name)
                await one.body(stream, worker)
        except Stopped:
            pass
        except BaseException as failure:
            worker.stop(failure)

    for one in agents:
        channel = Channel(app, str(one.channel), one.channel.values(worker, one.name))
        body = partial(run, one, channel)
        body.__doc__ = one.body.__doc__
        app.agent(channel, name=f"{worker.settings.name}.{one.name}")(body)

    async def ended() -> None:
        alarm = worker.alarm("stop")
        if not worker.stopping:
            await alarm.wait()
        if running:
            await asyncio.wait(running)

    return ended


def serve(worker: Worker, agents: Iterable[Agent]) -> None:
    """Runs the agents in an app of their own until the worker stops, and raises what one of them failed with."""

    async def main() -> None:
        app = faust.App(worker.settings.name, datadir=tempfile.gettempdir(), tabledir=tempfile.gettempdir())
        app.boot_strategy = BootStrategy(app, enable_kafka=False, enable_web=False)
        ended = add_agents(app, worker, agents)
        await app.start()
        await ended()
        await app.stop()

    for chatty in ("faust", "mode"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    asyncio.run(main())
    worker.join()
    if worker.failure:
        raise worker.failure
