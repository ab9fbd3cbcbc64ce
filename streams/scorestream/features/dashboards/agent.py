"""The agent that mails reports."""

from typing import TYPE_CHECKING

from scorestream.features.dashboards.current import current_dashboards
from scorestream.runtime.app import Agent
from scorestream.runtime.channels import Every, Ticks
from scorestream.runtime.worker import Worker

if TYPE_CHECKING:
    from scorestream.features.dashboards.mailing import Mailer


def _has_reports(worker: Worker) -> bool:
    with worker.reader.snapshot() as snapshot:
        return any(one.reports for one in current_dashboards(worker.settings.config, snapshot).dashboards.values())


def _mailer(worker: Worker) -> "Mailer":
    from scorestream.features.dashboards.mailing import Mailer  # it loads the pages' libraries

    return Mailer(worker.settings, worker.reader)


def _mail(worker: Worker) -> None:
    worker.resource(_mailer).step(lambda: worker.stopping)


@Agent(Every(15.0), when=_has_reports, last=_mail)
async def reports(ticks: Ticks, worker: Worker) -> None:
    """Mails the reports that are due."""
    async for _ in ticks:
        await worker.lead(_mail, worker)
