import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.measure.objectives import objectives_of
from benchmarks.measure.streaming import Sample
from benchmarks.store.records import Decision, Mark
from runner.events import LEAD, Ended, Exited, Gap, Interrupted, Output, Started, Waiting
from tests.support.scripted_trials import T0, recorder_for, steps, successor_of, summary_of, variant

PLAIN = variant()


def summary(*events, of=PLAIN):
    recorder = recorder_for(of)
    for event in events:
        recorder.take(event)
    return summary_of(recorder)


def started(attempt, at):
    return Started("w", attempt, T0 + at)


def exited(attempt, at, source=LEAD, code=137):
    return Exited("w", attempt, T0 + at, source, code)


def interrupted(attempt, at, kind="restart"):
    return Interrupted("w", attempt, T0 + at, kind)


def ended(at, outcome="succeeded"):
    return Ended("w", T0 + at, outcome)


def spans(found):
    return [(it.kind, round(it.start - T0), round(it.end - T0)) for it in found.timeline]


def test_the_first_steps_excess_is_startup():
    found = summary(started(0, 0), steps(0, [0], 20, seconds=12), steps(0, range(1, 40), 22, every=2), ended(100))
    assert (found.goodput, found.badput_s) == (0.8, {"startup": 18, "other": 2})


def test_a_crash_costs_recovery_another_startup_and_the_steps_since_the_checkpoint():
    found = summary(
        *(started(0, 0), steps(0, range(30), 11), exited(0, 41), interrupted(0, 43)),
        *(started(1, 50), steps(1, range(20, 60), 61), ended(100)),
    )
    assert (found.goodput, found.badput_s) == (0.6, {"startup": 20, "recovery": 10, "repeated_steps": 10})
    assert (found.steps, found.repeated_steps, found.restarts, found.recoveries_s) == (60, 10, 1, (20,))
    assert spans(found) == [
        *(("startup", 0, 10), ("training", 10, 30), ("repeated_steps", 30, 40), ("recovery", 40, 50)),
        *(("startup", 50, 60), ("training", 60, 100)),
    ]


def test_a_preemption_and_a_stall_have_their_own_accounts():
    found = summary(
        *(started(0, 0), steps(0, range(10), 6), interrupted(0, 16, "preemption")),
        *(started(1, 115), steps(1, range(10, 20), 121), Mark(T0 + 180, 1, "stall"), exited(1, 181)),
        *(interrupted(1, 182), started(2, 185), steps(2, range(20, 30), 191), ended(200)),
    )
    assert (found.goodput, found.badput_s) == (0.15, {"startup": 15, "preemption": 100, "stall": 50, "recovery": 5})
    assert (found.restarts, found.preemptions, found.stalls, found.recoveries_s) == (1, 1, 1, (105, 61))
    assert found.step_time_percentiles_s["max"] == 1


def test_a_stall_that_was_only_warned_of_is_still_badput():
    found = summary(
        started(0, 0), steps(0, range(10), 1), Mark(T0 + 50, 0, "stall"), steps(0, range(10, 20), 91), ended(100)
    )
    assert (found.goodput, found.badput_s) == (0.2, {"stall": 80})


def test_time_between_steps_is_not_goodput():
    found = summary(started(0, 0), steps(0, range(10), 1), steps(0, range(10, 20), 31), ended(40))
    assert (found.goodput, found.badput_s) == (0.5, {"other": 20})


def test_a_trainer_that_logs_every_tenth_step_gets_credit_for_all():
    assert summary(started(0, 0), steps(0, range(0, 100, 10), 1, every=10, seconds=1), ended(91)).goodput == 1


def test_steps_whose_log_was_lost_count_if_a_checkpoint_proves_them():
    found = summary(
        *(started(0, 0), steps(0, range(10), 1), Gap("w", 0, T0 + 10, LEAD), interrupted(0, 55)),
        *(started(1, 60), steps(1, range(50, 90), 61), ended(100)),
    )
    assert (found.goodput, found.badput_s) == (0.9, {"recovery": 10})


def test_a_worker_that_restarts_in_place_is_a_recovery():
    pathways = variant(framework="pathways", accelerator="v6e-8", disruptions=[{"method": "kill", "at_step": 9}])
    found = summary(
        *(started(0, 0), steps(0, range(10), 1), Mark(T0 + 10.2, 0, "disrupting", index=0, step=9)),
        *(Mark(T0 + 10.3, 0, "disrupted", index=0), exited(0, 10.5, "worker-0"), steps(0, [10], 41, seconds=31)),
        *(steps(0, range(11, 70), 42), ended(100)),
        of=pathways,
    )
    assert (found.goodput, found.badput_s, found.restarts) == (0.7, {"recovery": 30}, 0)
    (disruption,) = found.disruptions
    assert (disruption.role, disruption.recovered_after_s, disruption.problem) == ("worker", 30.8, None)


def test_starting_over_despite_checkpoints_is_no_recovery():
    keys = {"command": None, "checkpoints": {"period": 5}, "max_restarts": 1, "steps": 50}
    found = summary(
        *(started(0, 0), steps(0, range(30), 1), Mark(T0 + 30, 0, "disrupting", index=0), exited(0, 30)),
        *(interrupted(0, 31), started(1, 32), steps(1, range(50), 35), ended(90)),
        of=variant(**keys, disruptions=[{"method": "kill", "at_step": 29}]),
    )
    assert "went back 29 steps" in found.disruptions[0].problem


def test_the_cause_of_a_failure_is_not_the_kill_that_we_sent():
    found = summary(
        *(started(0, 0), steps(0, range(9), 1), Mark(T0 + 9, 0, "disrupting", index=0), exited(0, 9)),
        *(interrupted(0, 10), started(1, 11), exited(1, 12, code=7), ended(13, "failed")),
    )
    assert (found.state, found.cause.exit_code) == ("failed", 7)


@pytest.mark.parametrize(
    ("outcome", "state"), [("stopped", "succeeded"), ("succeeded", "succeeded"), ("failed", "failed"), ("lost", "lost")]
)
def test_the_end_of_the_duration_does_not_hide_a_failure(outcome, state):
    events = started(0, 0), steps(0, range(9), 1), Decision(T0 + 10, "succeeded"), ended(10, outcome)
    assert summary(*events, of=variant(duration=10)).state == state


def test_percentiles_and_drift():
    found = summary(started(0, 0), steps(0, range(102), 1), steps(0, range(102, 202), 104, every=1.25), ended(230))
    assert found.step_time_percentiles_s == {"p50": 1.125, "p90": 1.25, "p99": 1.25, "max": 1.25}
    assert found.step_time_drift == 0.25


def test_a_timeline_of_many_restarts_is_bounded():
    attempts = (
        (started(n, 10 * n), steps(n, range(7 * n, 7 * n + 7), 10 * n + 2), interrupted(n, 10 * n + 9))
        for n in range(300)
    )
    found = summary(*itertools.chain(*attempts), ended(3000))
    assert (found.goodput, spans(found)) == (0.7, [("training", 0, 3000)])


def test_a_sample_is_the_same_however_it_was_fed():
    values, whole, in_parts = [1 + index / 1e6 for index in range(250_000)], Sample(), Sample()
    whole.add(values)
    for start in range(0, len(values), 9973):
        in_parts.add(values[start : start + 9973])
    assert len(in_parts) == len(values)
    assert whole.quantiles(0.5, 0.99) == in_parts.quantiles(0.5, 0.99) == pytest.approx([1.125, 1.2475], abs=1e-4)


@st.composite
def histories(draw):
    """Any mix of events, with clocks that disagree and steps that repeat, skip and go back."""
    now, events = 0, []

    def tick():
        nonlocal now
        now += draw(st.integers(-4, 80)) / 4
        return now

    for attempt in range(draw(st.integers(1, 4))):
        if draw(st.integers(0, 9)):
            events.append(started(attempt, tick()))
        for _ in range(draw(st.integers(0, 4))):
            low, count, stride = draw(st.tuples(st.integers(0, 30), st.integers(1, 12), st.sampled_from([1, 1, 5])))
            every, seconds = draw(st.tuples(st.sampled_from([0.25, 1]), st.sampled_from([0.25, 1, 64])))
            at = tick()
            choices = [
                *[steps(attempt, range(low, low + count * stride, stride), at, every, seconds)] * 4,
                Output("w", attempt, LEAD, [f"completed step: {low}, seconds: 1, loss: nan"], [T0 + at]),
                *(exited(attempt, at), exited(attempt, at, "worker-1"), Gap("w", attempt, T0 + at, LEAD)),
                *(Mark(T0 + at, attempt, "stall"), Mark(T0 + at, attempt, "disrupting", index=0)),
            ]
            events.append(draw(st.sampled_from(choices)))
            now += count * every
        events.append(interrupted(attempt, tick(), draw(st.sampled_from(["restart", "preemption"]))))
    return [*events[:-1], ended(tick(), draw(st.sampled_from(["succeeded", "failed", "stopped"])))]


DISRUPTED = variant(max_restarts=9, disruptions=[{"method": "kill", "at_step": 1}])


@given(histories())
def test_goodput_and_badput_add_up_to_the_wall_time(events):
    found = summary(*events, of=DISRUPTED)
    if found.started is None or found.ended <= found.started:
        assert found.goodput is None
        return
    wall = found.ended - found.started
    assert 0 <= found.goodput <= 1
    assert all(seconds > 0 for seconds in found.badput_s.values())
    assert math.isclose(found.goodput * wall + sum(found.badput_s.values()), wall, abs_tol=1e-4)
    edges = [found.started, *(edge for it in found.timeline for edge in (it.start, it.end)), found.ended]
    assert edges[::2] == edges[1::2]


@settings(max_examples=60)
@given(histories(), st.randoms())
def test_a_summary_is_rebuilt_from_its_chunks_wherever_they_were_cut_and_clients_changed(events, random):
    recorder = recorder_for(DISRUPTED)
    for event in events:
        recorder.take(event)
        if random.random() < 0.3:
            recorder.flush()
            recorder = successor_of(recorder) if random.random() < 0.5 else recorder
    stored = recorder.finish()
    assert stored == recorder.stored.summary()
    for other in (summary_of(successor_of(recorder)), summary(*events, of=DISRUPTED)):
        assert other == stored.model_copy(update={"log_tail": other.log_tail})


def test_a_recovery_that_never_ends_misses_its_objective():
    limited = variant(objectives={"max_recovery": 10})
    trained = (started(0, 0), steps(0, range(30), 1))
    for events, value in (((), 0), ((exited(0, 31), interrupted(0, 32), started(1, 33)), 70)):
        [objective] = objectives_of(summary(*trained, *events, ended(100), of=limited), limited.settings)
        assert (objective.value, objective.met) == (value, not value)


def test_two_recoveries_in_place_are_told_apart():
    found = summary(
        *(started(0, 0), steps(0, range(10), 1), exited(0, 10.5, "worker-0"), steps(0, range(10, 20), 14)),
        *(exited(0, 23.5, "worker-1"), steps(0, range(20, 30), 29), ended(38)),
        of=variant(framework="pathways", accelerator="v6e-8"),
    )
    assert (found.recoveries_s, found.badput_s) == ((3.5, 5.5), {"recovery": 8})


@pytest.mark.parametrize(("cancelled_at", "state"), [(100, "failed"), (5, "cancelled")])
def test_a_cancellation_does_not_hide_a_failure_that_came_before_it(cancelled_at, state):
    found = summary(Decision(T0 + cancelled_at, "cancelled"), started(0, 0), exited(0, 5, code=7), ended(6, "failed"))
    assert found.state == state


def test_a_time_limit_says_what_was_waited_for():
    found = summary(Waiting("w", "ErrImagePull"), ended(15, "timed_out"), of=variant(time_limit=15))
    assert found.cause.message == "It passed its time limit of 15 s. It was still waiting: ErrImagePull"


def test_a_lost_log_is_not_blamed_on_the_step_pattern():
    found = summary(started(0, 0), Gap("w", 0, T0 + 10, LEAD), ended(15))
    assert (found.state, found.cause.message) == ("invalid", "It exited with 0, but its log was lost.")
