"""Leaving no process and no scratch file behind, at exit or after Ctrl-C."""

import atexit
import logging
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import Popen

_children: list["Popen[bytes]"] = []
_commands = threading.local()


def private_folder(parent: str | None = None) -> str:
    """A new folder, in TMPDIR by default, that only this user can read. It goes at exit."""
    folder = tempfile.mkdtemp(prefix="lensspark-", dir=parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def kill_at_exit(child: "Popen[bytes]") -> None:
    """End `child` at exit, before the private folders made so far go, and at a command's Ctrl-C."""
    _children.append(child)
    atexit.register(_kill_children)


@contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """Ctrl-C kills the children, so that nothing waits for them, and raises KeyboardInterrupt."""
    if threading.current_thread() is not threading.main_thread():  # It alone gets signals.
        yield
        return
    earlier = signal.signal(signal.SIGINT, _stop)
    _commands.is_running, _commands.is_stopped = True, False
    try:
        yield
    finally:
        _commands.is_running = False
        signal.signal(signal.SIGINT, earlier)
        if _commands.is_stopped:  # whatever else the loss of the children has raised since
            raise KeyboardInterrupt


def reclaim_ctrl_c() -> None:
    """Take a command's Ctrl-C back from a library that has installed its own handler."""
    if getattr(_commands, "is_running", False):
        signal.signal(signal.SIGINT, _stop)


def _stop(*_: object) -> None:
    _commands.is_stopped = True
    logging.disable()  # Py4J logs a traceback for each call that is cut short.
    _kill_children()
    raise KeyboardInterrupt


def _kill_children() -> None:
    for child in _children:
        child.kill()
        child.wait()
