"""`scorestream open`, with the server's loop left out."""

from unittest import mock

TICKETS = """\
Key,Status,Created,Resolved
T1,Done,13/Mar/24 9:10 AM,15/Mar/24 9:10 AM
T2,Open,14/Mar/24 9:10 AM,
"""


def test_it_guesses_collects_and_listens_and_never_replaces_other_definitions(cli, save, config):
    file, flags = save(TICKETS), ("--config", config, "--http", "127.0.0.1:0")
    with mock.patch("scorestream.web.server._server") as server, mock.patch("signal.signal"):
        result = cli("open", file, *flags)
    assert (result.code, server.call_count) == (0, 1)
    assert result.stdout.startswith("Your charts are at http://127.0.0.1:")
    scores = cli("scores", "open", "--from", "2024-03-13", "--to", "2024-03-15", "--format", "csv", *flags)
    assert scores.stdout.split()[1:] == ["2024-03-13,1,final", "2024-03-14,2,final", "2024-03-15,1,final"]
    assert cli("test", *flags).code == 0

    assert "set encoding and date_order on its table" in cli("open", file, "--date-order", "mdy", *flags).stderr
    config.unlink()
    assert "a guess would replace" in cli("open", file, *flags).stderr
    assert not config.exists()


def test_it_asks_for_a_date_order_that_the_file_leaves_open(cli, save, config):
    result = cli("open", save("id,created\n1,03/04/2024\n2,03/05/2024\n"), "--config", config)
    assert (result.code, config.exists()) == (2, False)
    assert "give --date-order dmy, mdy or ymd (mdy looks likeliest)" in result.stderr
