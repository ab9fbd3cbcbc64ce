"""Notices by e-mail, chat or webhook, through Apprise.

Definitions name only a channel. Its URLs hold secrets, so they come from the environment and are never quoted.
"""

import logging
import mimetypes
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from scorestream.errors import ScorestreamError

_ADDRESS = re.compile(r"[\w.+-]+@[\w-]+(\.[\w-]+)+", re.ASCII)
_OVERFLOW = re.compile(r"[?&]overflow=", re.IGNORECASE)


class NoticeFailed(ScorestreamError):
    """Its text holds no part of a URL."""


def _channel(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,49}", name) or name.endswith("_file"):
        raise ValueError("give a channel's name, such as service_desk; its URL goes in SCORESTREAM_NOTICE_SERVICE_DESK")
    return name


def _address(text: str) -> str:
    if len(text) > 254 or not _ADDRESS.fullmatch(text):
        raise ValueError(f"{text!r} is not one e-mail address, such as desk@example.com")
    return text


# For definitions.
Channel = Annotated[str, AfterValidator(_channel)]
Address = Annotated[str, AfterValidator(_address)]


def send_notice(channel: str, title: str, body: str, *, to: str | None = None) -> None:
    """Sends plain text to each of the channel's URLs, and raises `NoticeFailed` unless all took it.

    A text that is too long for a service goes in several messages, unless its URL has an `overflow` of its own.
    If `to` is one e-mail address, mail goes there as well as to the recipients that the URL names.
    """
    import apprise

    variable = _prepare(channel)
    services = apprise.Apprise()
    for url in _urls(variable):
        if to and _ADDRESS.fullmatch(to) and url.startswith("mailto"):
            url = _also_to(url, to)
        known = len(services)
        if not services.add(url):
            raise NoticeFailed(f"{variable} holds something that is not an Apprise URL")
        if not _OVERFLOW.search(url):
            for service in list(services)[known:]:
                service.overflow_mode = apprise.OverflowMode.SPLIT
    if not services.notify(body, " ".join(title.split()), body_format=apprise.NotifyFormat.TEXT):
        raise NoticeFailed(f"the channel '{channel}' did not take the notice; check {variable} and its server")


def send_mail(channel: str, to: str, subject: str, body: str, files: Mapping[str, bytes]) -> None:
    """Sends one mail with the files attached, through the channel's first mail server. Raises `NoticeFailed`.

    It goes to `to` alone, whichever recipients the URL names.
    """
    import apprise
    from apprise.attachment.memory import AttachMemory
    from apprise.plugins.email import NotifyEmail

    variable = _prepare(channel)
    mail = next(
        (one for one in map(apprise.Apprise.instantiate, _urls(variable)) if isinstance(one, NotifyEmail)), None
    )
    if mail is None:
        raise NoticeFailed(f"{variable} holds no mailto:// or mailtos:// URL")
    mail.targets, mail.cc, mail.bcc = [(False, to)], set(), set()
    mail.overflow_mode = apprise.OverflowMode.UPSTREAM
    attached = [AttachMemory(content, name, mimetypes.guess_type(name)[0]) for name, content in files.items()]
    title = " ".join(subject.split())
    if not apprise.Apprise(mail).notify(body, title, body_format=apprise.NotifyFormat.TEXT, attach=attached):
        raise NoticeFailed(f"the channel '{channel}' did not take the mail; check {variable} and its server")


def _prepare(channel: str) -> str:
    """Gives the name of the channel's variable."""
    for talkative in ("apprise", "urllib3"):  # they quote URLs
        logging.getLogger(talkative).setLevel(logging.CRITICAL + 1)
    return f"SCORESTREAM_NOTICE_{channel.upper()}"


def _urls(variable: str) -> list[str]:
    text = os.environ.get(variable, "")
    if path := os.environ.get(f"{variable}_FILE"):
        try:
            text += "\n" + Path(path).read_text(encoding="utf-8", errors="replace")
        except OSError as error:
            raise NoticeFailed(f"cannot read the file that {variable}_FILE names: {error.strerror}") from None
    if not text.split():
        raise NoticeFailed(f"there is nowhere to send it; set {variable} or {variable}_FILE to an Apprise URL")
    return text.split()


def _also_to(url: str, address: str) -> str:
    """Apprise reads each part of the path as a recipient."""
    place, mark, query = url.partition("?")
    return f"{place.rstrip('/')}/{address.replace('+', '%2B')}{mark}{query}"
