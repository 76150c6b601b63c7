"""Reading in a second process. A thread gets next to nothing done while the interpreter imports JAX."""

import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, BinaryIO

Read = Callable[[], Any]


@contextmanager
def forked(reads: Sequence[Read]) -> Iterator[list[Read]]:
    """The same reads, each of which is made in a child process where that is safe and worth while.

    One that fails there, for any reason, is made again here, and raises its error as usual.
    """
    is_safe = sys.platform == "linux" and "jax" not in sys.modules and threading.active_count() == 1
    child = _start(reads) if is_safe and len(reads) > 1 and len(os.sched_getaffinity(0)) > 1 else None
    if child is None:
        yield list(reads)
        return
    pid, requests, replies = child
    turn = threading.Lock()

    def ask(place: int) -> Any:
        with turn, suppress(OSError, EOFError, pickle.UnpicklingError):
            os.write(requests.fileno(), b"%d\n" % place)
            if reply := pickle.load(replies):
                return reply[0]
        return reads[place]()

    try:
        yield [partial(ask, place) for place in range(len(reads))]
    finally:
        with requests, replies, suppress(OSError):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _start(reads: Sequence[Read]) -> tuple[int, BinaryIO, BinaryIO] | None:
    """The child's number, and the pipes to and from it; or None if the system refuses."""
    (their_input, requests), (replies, their_output) = _pipe(), _pipe()
    with their_input, their_output:
        # OpenBLAS and Arrow make their own idle threads safe to fork, though Python warns of them.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning), suppress(OSError):
            if pid := os.fork():
                return pid, requests, replies
            try:
                requests.close()
                replies.close()
                _serve(reads, their_input, their_output)
            finally:
                os._exit(0)
        requests.close()
        replies.close()
    return None


def _pipe() -> tuple[BinaryIO, BinaryIO]:
    outlet, inlet = os.pipe()
    return open(outlet, "rb"), open(inlet, "wb")


def _serve(reads: Sequence[Read], requests: BinaryIO, replies: BinaryIO) -> None:
    """Answer until the parent ends."""
    for line in requests:
        try:
            reply = pickle.dumps([reads[int(line)]()])
        except Exception:
            reply = pickle.dumps([])
        replies.write(reply)
        replies.flush()
