"""Logs go to stderr: plain lines on a terminal, otherwise one JSON object a line."""

import logging
import re
import sys
from datetime import UTC, datetime

import orjson

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_RECORD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that it cannot steer a terminal. Tabs and line feeds stay."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)


def _extras(record: logging.LogRecord) -> dict[str, object]:
    return {key: value for key, value in vars(record).items() if key not in _RECORD_ATTRIBUTES}


class PlainFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        words = [self.formatTime(record, "%H:%M:%S"), f"{record.levelname.lower():7}", record.getMessage()]
        words += [f"{key}={value}" for key, value in _extras(record).items()]
        line = " ".join(words).replace("\n", "\\n")
        return printable(f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _extras(record) | {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(entry, default=str, option=orjson.OPT_UTC_Z | orjson.OPT_NON_STR_KEYS).decode()


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each line, because a progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
        except Exception:
            self.handleError(record)


_handler = _StderrHandler()


def set_up_logging(level: str = "info", style: str = "auto") -> None:
    """`level` is that of our own loggers; libraries are heard from warnings up, librdkafka only at `debug`."""
    plain = style == "plain" or (style == "auto" and sys.stderr.isatty())
    _handler.setFormatter(PlainFormatter() if plain else JsonFormatter())
    ours = logging.getLevelNamesMapping()[level.upper()]
    root = logging.getLogger()
    root.addHandler(_handler)
    root.setLevel(max(ours, logging.WARNING))
    logging.getLogger("scorestream").setLevel(ours)
    logging.getLogger("librdkafka").setLevel(logging.DEBUG if level == "debug" else logging.CRITICAL + 1)
