"""Read containers' logs: each line of the first trainer's exactly once, and the last lines of those that fail."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from runner.errors import Unreachable
from runner.events import LEAD, TAIL_LINES, Gap, Output, Unreadable
from runner.jobset.pods import CONTAINERS
from runner.kubernetes.api import Api, ApiError, Query, Refusals, Silence
from runner.kubernetes.objects import Pod, seconds
from runner.kubernetes.outbox import Journal
from runner.lines import LineSplitter

# For this long after a container's end, its pod may still show it as running.
_STATUS_LAG_S = 10
# The node of a finished container may be out of reach while the API answers. If its pod is being deleted, we give the
# log up after this time.
_LEAVING_PATIENCE_S = 60
# If its pod stays, the log holds a result. After this time we raise an error, and leave the log for a later client.
_STAYING_PATIENCE_S = 600


class Lines(NamedTuple):
    stamps: list[str]
    times: list[float]
    texts: list[str]

    def since(self, index: int) -> "Lines":
        return Lines(self.stamps[index:], self.times[index:], self.texts[index:])


class NoLog(Exception):
    """The kubelet reports its errors within the log's body, as a line with no timestamp."""


def timed_lines(chunks: Iterable[bytes], is_final: bool = True) -> Iterator[Lines]:
    """Yield the whole lines of a log that has timestamps. Only a final log may lack its last line end."""
    splitter = LineSplitter()
    for chunk in chunks:
        yield from _parse(splitter.feed(chunk))
    rest = splitter.rest()
    if rest and not is_final:
        raise NoLog
    yield from _parse(rest)


def _parse(stamped_lines: list[str]) -> Iterator[Lines]:
    lines = Lines([], [], [])
    broken = False
    for line in stamped_lines:
        stamp, _, text = line.partition(" ")
        try:
            lines.times.append(datetime.fromisoformat(stamp).timestamp())
        except ValueError:
            broken = True
            break
        lines.stamps.append(stamp)
        lines.texts.append(text)
    if lines.texts:
        yield lines
    if broken:
        raise NoLog


def read_tail(api: Api, pod: str, container: str, previous: bool) -> Lines:
    """Return a container's last lines, or none if they cannot be read at once."""
    tail = Lines([], [], [])
    query = {"container": container, "timestamps": "true", "tailLines": TAIL_LINES, "previous": previous and "true"}
    with contextlib.suppress(ApiError, Unreachable, NoLog):
        for lines in timed_lines(api.stream(api.path("pods", pod, "log"), query, patience_s=2)):
            tail = Lines(tail.stamps + lines.stamps, tail.times + lines.times, tail.texts + lines.texts)
    return tail


class LeadLog:
    """This reads the first trainer's log on its own thread, from the cursor's last line to the container's end."""

    def __init__(self, api: Api, journal: Journal, pod: Pod, on_done: Callable[[], None]) -> None:
        self._api = api
        self._journal = journal
        self._pod = pod.name
        self._on_done = on_done
        self._news = threading.Event()
        self._ended_at = math.inf
        self._gone = False
        self._is_leaving = False
        self._is_staying = False
        self._is_unreadable = False
        self._refusals = Refusals(api.patience_s)
        self.update(pod)
        threading.Thread(target=self._run, name=f"log {pod.name}", daemon=True).start()

    def update(self, pod: Pod, overdue: bool = False, is_stopped: bool = False) -> None:
        """Take the pod's latest state. The reading thread is woken when the container ends, and when the pod goes."""
        has_ended = pod.containers[CONTAINERS["trainer"]].ended
        self._is_leaving = pod.leaving
        self._is_staying = has_ended and not (pod.leaving or is_stopped)
        if pod.over or overdue or has_ended:
            if self._ended_at == math.inf or pod.gone != self._gone:
                self._news.set()
            self._ended_at = min(self._ended_at, time.monotonic())
            self._gone = pod.gone

    def _run(self) -> None:
        try:
            attempt = self._journal.cursor.attempt
            is_whole = self._read_to_end()
            gaps = []
            if not is_whole:
                last_line_at = seconds(self._journal.cursor.stamp) or time.time()
                gaps.append(Gap(self._journal.name, attempt, last_line_at, LEAD))
            if not self._api.closed.is_set():
                self._report_unreadable(None)
                self._journal.report(*gaps, read_all=True)
                self._on_done()
        except Exception as fault:
            self._journal.outbox.fail(fault)

    def _read_to_end(self) -> bool:
        """Read until there is no more to get, and return whether the log is whole.

        A stream also ends without an error when a kubelet restarts. So only a read that began after the container's
        exit is sure to be whole.
        """
        closed_at = -math.inf  # This is when a followed stream last ended without an error.
        failing_s = 0.0
        pause_s = 0.1
        while not (self._api.closed.is_set() or self._journal.dropped):
            self._news.clear()
            began = time.monotonic()
            stamp = self._journal.cursor.stamp
            is_final = self._ended_at < math.inf
            is_gone = self._gone
            is_refused = False
            try:
                is_refused = not self._read(is_final)
                if is_final and not is_refused:
                    return True
                if not is_final:
                    closed_at = time.monotonic()
            except NoLog:
                is_refused = True
            except ApiError as error:
                is_refused = error.status != 403
                denial = None if is_refused else error
                if self._refusals.has_lasted_too_long(denial):
                    raise Unreachable(str(error)) from None
            except Silence:
                pause_s = 0.05
            except Unreachable:
                if stamp != self._journal.cursor.stamp:  # More lines came, so the log did not end when it closed.
                    closed_at = -math.inf
            # A stream that closed at about the time of the container's end had all the lines.
            is_whole = self._ended_at - closed_at < _STATUS_LAG_S
            is_worth_waiting = self._is_staying and not is_whole
            if is_final and (is_gone or is_refused or (failing_s > _LEAVING_PATIENCE_S and not is_worth_waiting)):
                return is_whole
            if failing_s > _STAYING_PATIENCE_S and is_worth_waiting:
                raise Unreachable(
                    f"The log of the finished pod {self._pod} has been out of reach for {failing_s:.0f} s. Try again "
                    "later. If its node is gone for good, delete the pod first."
                )
            pause_s = min(2 * pause_s, 2) if stamp == self._journal.cursor.stamp else 0.1
            self._news.wait(pause_s)
            if is_final and self._api_answers():
                failing_s += time.monotonic() - began
        return True

    def _api_answers(self) -> bool:
        try:
            self._api.request("GET", "/version", patience_s=0)
        except (ApiError, Unreachable):
            return False
        return True

    def _open(self, query: Query) -> Iterator[bytes]:
        """Open the log. It comes from the node, through a tunnel that may be down while the API answers."""
        try:
            chunks = self._api.stream(self._api.path("pods", self._pod, "log"), query, patience_s=2)
        except (ApiError, Unreachable) as error:
            is_barred = error.status == 403 if isinstance(error, ApiError) else self._api_answers()
            # A dead node's pod may be leaving for ever, and the workload's other pods hold their chips meanwhile.
            self._report_unreadable(str(error) if is_barred and not self._is_leaving else None)
            raise
        self._refusals.reset()
        self._report_unreadable(None)
        return chunks

    def _report_unreadable(self, reason: str | None) -> None:
        if bool(reason) != self._is_unreadable:
            self._is_unreadable = bool(reason)
            self._journal.report(Unreadable(self._journal.name, reason))

    def _read(self, is_final: bool) -> bool:
        """Report the new lines of one stream. Return False if it held neither our last line nor any after it."""
        journal = self._journal
        stamp = journal.cursor.stamp
        to_skip = journal.cursor.repeats  # Lines with this stamp were reported before, and so were all earlier ones.
        query = {"container": CONTAINERS["trainer"], "timestamps": "true", "follow": not is_final and "true"}
        if stamp:  # sinceTime counts whole seconds, and stdout's stamps may be out of order with stderr's.
            query["sinceTime"] = datetime.fromtimestamp(seconds(stamp) - 0.1, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for lines in timed_lines(self._open(query), is_final):
            if journal.dropped:
                break
            gaps = []
            if to_skip:
                with_stamp = [index for index, other in enumerate(lines.stamps) if other == stamp][:to_skip]
                to_skip -= len(with_stamp)
                if not to_skip:
                    lines = lines.since(with_stamp[-1] + 1)
                elif lines.times[-1] > seconds(stamp):  # The log was rotated. That took our last line, and maybe more.
                    last_line_at = seconds(stamp)
                    gaps.append(Gap(journal.name, journal.cursor.attempt, last_line_at, LEAD))
                    to_skip = 0
                    first_new = next(index for index, at in enumerate(lines.times) if at > last_line_at)
                    lines = lines.since(first_new)
            if lines.texts and not to_skip:
                cursor = journal.cursor
                last_stamp = lines.stamps[-1]
                repeats = lines.stamps.count(last_stamp)
                if cursor.stamp == last_stamp:
                    repeats += cursor.repeats
                output = Output(journal.name, cursor.attempt, LEAD, lines.texts, lines.times)
                journal.report(*gaps, output, stamp=last_stamp, repeats=repeats)
        return not to_skip
