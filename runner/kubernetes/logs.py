"""Read each line of the first trainer's log exactly once, and report a gap wherever lines may be lost."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from runner.errors import Unreachable
from runner.events import LEAD, Gap, Output, Unreadable
from runner.jobset.pods import CONTAINERS
from runner.kubernetes.api import Api, ApiError, Query, Refusals, Silence
from runner.kubernetes.drain import Drain, Stuck
from runner.kubernetes.log_lines import Lines, NoLog, timed_lines
from runner.kubernetes.objects import Pod, seconds
from runner.kubernetes.outbox import Journal
from runner.kubernetes.rotation import Head, Jumps

# For this long after a container's end, its pod may still show it as running.
_STATUS_LAG_S = 10
# The node of a finished container may be out of reach while the API answers. If its pod is being deleted, we give the
# log up after this time.
_LEAVING_PATIENCE_S = 60
# If its pod stays, the log holds a result. After this time we raise an error, and leave the log for a later client.
_STAYING_PATIENCE_S = 600
# An empty log that we first open this long after its container's start may have been rotated just before.
_LATE_S = 10
# After this many characters a rotation may be near, so a silent stream is checked.
_BURST = 1 << 20
_CHECKS_AFTER_A_BURST = 8


class LeadLog:
    """This reads the first trainer's log on its own thread, from the cursor's last line to the container's end."""

    def __init__(
        self, api: Api, journal: Journal, pod: Pod, step_pattern: str | None, on_done: Callable[[], None]
    ) -> None:
        self._api = api
        self._journal = journal
        self._pod = pod.name
        self._on_done = on_done
        self._news = threading.Event()
        self._ended_at = math.inf
        self._gone = False
        self._is_leaving = False
        self._is_staying = False
        self._outlives_its_attempt = False
        """The container goes on although its attempt is over, so a stream that follows it would never end."""
        self._is_unreadable = False
        self._refusals = Refusals(api.patience_s)
        self._started_at = pod.containers[CONTAINERS["trainer"]].started_at
        self._head = None if journal.cursor.stamp or not self._started_at else Head(step_pattern, self._started_at)
        """This collects the log's first lines, until they have been judged."""
        self._first_opened_at = math.inf
        self._stream_size = 0
        """So many characters have come in the current stream."""
        self._checks_left = 0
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
        self._outlives_its_attempt = overdue and not (pod.over or has_ended)

    def _run(self) -> None:
        try:
            is_whole = self._read_to_end()
            gaps = self._judge_head() if is_whole else []
            if not is_whole:
                last_line_at = seconds(self._journal.cursor.stamp) or self._api.clock.now()
                gaps.append(self._gap(last_line_at))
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
            except (Silence, Stuck):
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
        self._first_opened_at = min(self._first_opened_at, self._api.clock.now())
        self._refusals.reset()
        self._report_unreadable(None)
        return chunks

    def _report_unreadable(self, reason: str | None) -> None:
        if bool(reason) != self._is_unreadable:
            self._is_unreadable = bool(reason)
            self._journal.report(Unreadable(self._journal.name, reason))

    def _read(self, is_final: bool) -> bool:
        """Report the new lines of one stream. Return False if it held neither our last line nor any after it."""
        stamp = self._journal.cursor.stamp
        to_skip = self._journal.cursor.repeats  # Lines with this stamp were reported, and so were all earlier ones.
        query = {"container": CONTAINERS["trainer"], "timestamps": "true", "follow": not is_final and "true"}
        if stamp:  # sinceTime counts whole seconds, and stdout's stamps may be out of order with stderr's.
            query["sinceTime"] = datetime.fromtimestamp(seconds(stamp) - 0.1, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        jumps = Jumps()
        self._stream_size = 0

        def is_endless() -> bool:
            return self._outlives_its_attempt and not is_final

        with contextlib.closing(Drain(self._open(query), lambda: is_endless() or self._is_stuck())) as drain:
            for lines in timed_lines(drain.chunks(), is_final):
                if self._journal.dropped:
                    break
                if is_endless():
                    raise Stuck  # The final read begins at the cursor, so it brings these lines again.
                self._stream_size += sum(map(len, lines.texts))
                self._checks_left = _CHECKS_AFTER_A_BURST
                gaps = []
                if to_skip:
                    with_stamp = [index for index, other in enumerate(lines.stamps) if other == stamp][:to_skip]
                    to_skip -= len(with_stamp)
                    if not to_skip:
                        lines = lines.part(with_stamp[-1] + 1)
                    elif lines.times[-1] > seconds(stamp):  # Rotation took our last line, and maybe more.
                        last_line_at = seconds(stamp)
                        gaps.append(self._gap(last_line_at))
                        to_skip = 0
                        lines = lines.part(next(index for index, at in enumerate(lines.times) if at > last_line_at))
                if to_skip or not lines.texts:
                    continue
                # Only a stream that is followed goes on from one file to another.
                repeat = None if is_final else jumps.add(lines, drain.waited_s)
                self._report(lines.part(0, repeat), [*gaps, *self._skipped_files(jumps)])
                if repeat is not None:
                    raise Stuck
        return not to_skip

    def _report(self, lines: Lines, gaps: list[Gap]) -> None:
        if not lines.texts:
            return
        if self._head:
            self._head.add(lines)
            if self._head.is_full:
                gaps = [*self._judge_head(), *gaps]
        cursor = self._journal.cursor
        last_stamp = lines.stamps[-1]
        repeats = lines.stamps.count(last_stamp)
        if cursor.stamp == last_stamp:
            repeats += cursor.repeats
        output = Output(self._journal.name, cursor.attempt, LEAD, lines.texts, lines.times)
        self._journal.report(*gaps, output, stamp=last_stamp, repeats=repeats)

    def _gap(self, at: float) -> Gap:
        return Gap(self._journal.name, self._journal.cursor.attempt, at, LEAD)

    def _judge_head(self) -> list[Gap]:
        """Return a gap if the log's beginning was rotated away before we first read it."""
        head = self._head
        self._head = None
        if not head:
            return []
        if head.is_empty:
            late_s = self._first_opened_at - self._started_at
            is_lost = _LATE_S < late_s < math.inf
        else:
            is_lost = head.is_lost()
        return [self._gap(self._started_at)] if is_lost else []

    def _skipped_files(self, jumps: Jumps) -> list[Gap]:
        """Return a gap for each jump, unless the newest file began before it. Then it was only a pause."""
        if not jumps.skips:
            return []
        began_at = self._start_of_newest_file()
        return [self._gap(at) for at in jumps.skips if began_at is None or began_at > at]

    def _is_stuck(self) -> bool:
        """Return whether a silent stream is left on an old file.

        The kubelet notices rotations only once the stream has caught up, so it misses one that comes before that.
        """
        if self._stream_size < _BURST or not self._checks_left:
            return False
        self._checks_left -= 1
        began_at = self._start_of_newest_file()
        return began_at is not None and began_at > seconds(self._journal.cursor.stamp)

    def _start_of_newest_file(self) -> float | None:
        """Return the time of the first line that the kubelet still serves, or None if there is none."""
        query = {"container": CONTAINERS["trainer"], "timestamps": "true", "limitBytes": 64}
        with contextlib.suppress(ApiError, Unreachable, ValueError):
            start = b"".join(self._api.stream(self._api.path("pods", self._pod, "log"), query, patience_s=2))
            return datetime.fromisoformat(start.partition(b" ")[0].decode()).timestamp()
        return None
