"""Empty a stream on a thread of its own, so that the sender seldom has to wait for us."""

import threading
import time
from collections.abc import Callable, Iterator

_MOST_BYTES_HELD = 32 << 20
_MOST_BYTES_AT_ONCE = 1 << 19
_GATHERING_S = 0.02
_IDLE_S = 2


class Drain:
    """The kubelet sends each line by itself, and skips a rotated file if its reader is slow. This joins the lines."""

    def __init__(self, chunks: Iterator[bytes], is_stuck: Callable[[], bool]) -> None:
        """`is_stuck` is asked whenever the stream has been silent for a while. If it says so, `chunks` raises Stuck."""
        self.waited_s = 0.0
        """For so long nothing came before the latest chunk."""
        self._is_stuck = is_stuck
        self._held = bytearray()
        self._changed = threading.Condition()
        self._has_ended = False
        self._is_abandoned = False
        self._fault: Exception | None = None
        threading.Thread(target=self._fill, args=(chunks,), name="drain", daemon=True).start()

    def chunks(self) -> Iterator[bytes]:
        """Yield all that the stream gives, and then raise what it raised."""
        while chunk := self._take():
            yield chunk
        if self._fault:
            raise self._fault

    def close(self) -> None:
        """Let go of the stream. It is closed when it next gives something, or times out."""
        with self._changed:
            self._is_abandoned = True
            self._held.clear()
            self._changed.notify_all()

    def _take(self) -> bytes:
        began = time.monotonic()
        while not self._wait_for_news():
            if self._is_stuck() and not self._held:
                raise Stuck
        self.waited_s = time.monotonic() - began
        if len(self._held) < _MOST_BYTES_AT_ONCE and not self._has_ended:
            time.sleep(_GATHERING_S)
        with self._changed:
            chunk = bytes(self._held[:_MOST_BYTES_AT_ONCE])
            del self._held[:_MOST_BYTES_AT_ONCE]
            self._changed.notify_all()
        return chunk

    def _wait_for_news(self) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: bool(self._held) or self._has_ended, _IDLE_S)

    def _fill(self, chunks: Iterator[bytes]) -> None:
        try:
            for chunk in chunks:
                with self._changed:
                    while len(self._held) > _MOST_BYTES_HELD:
                        self._changed.wait()
                    if self._is_abandoned:
                        return
                    if not self._held:
                        self._changed.notify_all()
                    self._held += chunk
        except Exception as fault:
            self._fault = fault
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()


class Stuck(Exception):
    """The stream will never come to the log's end, so the rest needs a new one."""
