import logging

import pytest

from scorestream.notices import NoticeFailed, send_notice
from tests.support.mail import mailbox


def test_mail_reaches_the_channel_and_the_owner_as_text(monkeypatch, tmp_path):
    with mailbox() as box:
        (tmp_path / "urls").write_text(f"{box.url}\n")
        monkeypatch.setenv("SCORESTREAM_NOTICE_DESK_FILE", str(tmp_path / "urls"))
        send_notice("desk", "Due\r\nBcc: other@example.com", "<b>now</b>", to="ann+grc@example.com")
        send_notice("desk", "Second", "text", to="bob@example.com?cc=other@example.com")
    assert sorted((to, subject) for to, subject, _ in box.mails) == [
        ("ann+grc@example.com", "Due Bcc: other@example.com"),
        ("desk@example.com", "Due Bcc: other@example.com"),
        ("desk@example.com", "Second"),
    ]
    assert box.kinds == {"text/plain"}


@pytest.mark.parametrize("url", ["mailto://user:hunter2@{}?from=a@example.com", "json://{}/hunter2", "hunter2", ""])
def test_a_failure_names_the_variable_and_never_the_url(url, monkeypatch, closed_address, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("SCORESTREAM_NOTICE_DESK", url.format(closed_address))
    with pytest.raises(NoticeFailed, match="SCORESTREAM_NOTICE_DESK") as failure:
        send_notice("desk", "Title", "text")
    assert "hunter2" not in str(failure.value) + caplog.text


@pytest.mark.parametrize(("parameter", "parts"), [("", 3), ("&overflow=truncate", 1)])
def test_a_long_notice_is_split_to_the_size_that_the_service_takes(monkeypatch, parameter, parts):
    from apprise.plugins.email import NotifyEmail

    monkeypatch.setattr(NotifyEmail, "body_maxlen", 2000)
    monkeypatch.setattr(NotifyEmail, "request_rate_per_sec", 0)
    lines = [f"Open incidents of team {number:03} are above their threshold" for number in range(100)]
    with mailbox() as box:
        monkeypatch.setenv("SCORESTREAM_NOTICE_DESK", box.url + parameter)
        send_notice("desk", "Alerts", "\n".join(lines))
    texts = [text.replace("\r", "").strip() for _, _, text in box.mails]
    assert len(texts) == parts and all(len(text) <= 2000 for text in texts)
    assert parameter or " ".join(texts).split() == " ".join(lines).split()
