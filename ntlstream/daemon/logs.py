"""Logs go to standard error: for people on a terminal, a JSON object a line anywhere else."""

import logging
import os
import sys
from contextlib import suppress

import structlog


class _Lossy(structlog.WriteLogger):
    """Drops a line that cannot be written, so that a full disk or closed pipe stops no plant."""

    def msg(self, message: str) -> None:
        with self._lock, suppress(OSError):
            if self._file is sys.__stderr__:  # unbuffered, or the flush at exit would fail too
                os.write(2, f"{message}\n".encode(errors="backslashreplace"))
            else:
                self._write(f"{message}\n")

    debug = info = warning = error = critical = exception = msg


def configure_logging(level: int = logging.INFO) -> None:
    renderer = (
        # Quoting values keeps a tag's escape codes away from the terminal.
        structlog.dev.ConsoleRenderer(repr_native_str=True, sort_keys=False, pad_event_to=0)
        if sys.stderr.isatty()
        else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="%Y-%m-%dT%H:%M:%SZ"),
            structlog.processors.format_exc_info,  # without local variables, which hold secrets
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Lossy(sys.stderr),
    )
