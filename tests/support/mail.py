"""A mail server on loopback that keeps what it is sent."""

import email
import email.policy
import socket
from contextlib import contextmanager

from aiosmtpd.controller import Controller


class Mailbox:
    def __init__(self, port):
        self.url = f"mailto://127.0.0.1:{port}?from=scores@example.com&to=desk@example.com"
        self.mails = []  # recipient, subject and text
        self.kinds = set()
        self.files = {}  # by recipient, the last mail's attachments by name
        self.refusing = False

    async def handle_DATA(self, server, session, envelope):
        if self.refusing:
            return "451 Not now"
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails += [(to, message["subject"], message.get_body().get_content()) for to in envelope.rcpt_tos]
        attached = {part.get_filename(): part.get_payload(decode=True) for part in message.iter_attachments()}
        self.files |= dict.fromkeys(envelope.rcpt_tos, attached)
        self.kinds.add(message.get_body().get_content_type())
        return "250 OK"


@contextmanager
def mailbox():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    box = Mailbox(port)
    server = Controller(box, hostname="127.0.0.1", port=port, server_hostname="localhost", ready_timeout=60)
    server.start()
    try:
        yield box
    finally:
        server.stop()
