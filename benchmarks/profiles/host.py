"""Tell what the trainer's thread was doing, from the names of its spans and of the Python functions that it called."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.profiles.planes import Events
from benchmarks.profiles.timelines import LAUNCH, Thread

_PYTHON_CALL = re.compile(r"\$(?P<place>.*?)(:\d+)? (?P<function>\S+)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_INPUT_WORD = re.compile(r"inputs?|data(set|loader)?|load(er|ing)?|batch(es)?|next|prefetch|infeed")
_OTHER_WORD = re.compile(
    r"checkpoints?|ckpt|save|write|log|logging|metrics?|eval|evaluate|handle|rng|key|compile|executable"
)
_INPUT_CALL = re.compile(r"\$(queues?\.py:\d+ get|\S+ device_put)")
"""A loop waits on a queue for the batches that another thread prefetches."""
_NEXT = "$builtins next"


class Activities(NamedTuple):
    """The spans of the trainer's thread that lie within a step, and do not hold the whole of it."""

    input: Events
    outermost: Events
    """These do not overlap, and are in order."""


def activities_of(thread: Thread, program: str, longest_ps: float) -> Activities:
    """`program` is the name of the step's main program. No span that is longer than `longest_ps` counts."""
    events = thread.events
    landmarks = np.sort(np.concatenate([launches_of(thread, program).starts, thread.steps.starts]))
    holds_a_landmark = np.searchsorted(landmarks, events.ends) > np.searchsorted(landmarks, events.starts, "right")
    is_step = np.isin(events.kinds, thread.steps.kinds)
    is_too_long = events.ends - events.starts > longest_ps
    within = events.at(~(holds_a_landmark | is_step | is_too_long))

    def named(spans: Events, is_wanted: Callable[[str], bool]) -> NDArray[np.bool_]:
        return np.isin(spans.kinds, [kind for kind, name in thread.names.items() if is_wanted(name)])

    input_spans = within.at(named(within, _is_input))
    is_for_other_work = _begins_within(input_spans, within.at(named(within, _is_other_work)))
    # contextlib runs each half of a context manager by calling `next`, and that fetches no batch.
    contextlib_calls = within.at(named(within, lambda name: name.startswith("$contextlib.py:")))
    is_contextlibs = named(input_spans, _NEXT.__eq__) & _begins_within(input_spans, contextlib_calls)
    return Activities(input_spans.at(~(is_for_other_work | is_contextlibs)), _outermost(within))


def launches_of(thread: Thread, program: str) -> Events:
    """Return the calls that launch the program of this name, in order."""
    wanted = _letters_of_function(program)
    kinds = [kind for kind, name in thread.launch_names.items() if _letters_of_function(name) == wanted]
    return _outermost(thread.launches.at(np.isin(thread.launches.kinds, kinds)))


def shown_name(name: str) -> str:
    """Return `$train.py:12 load` as `train.py: load`, since an edit moves a function's line."""
    call = _PYTHON_CALL.fullmatch(name)
    return f"{call['place']}: {call['function']}" if call else name


def _letters_of_function(name: str) -> str:
    """The program jit__lambda is launched as PjitFunction(<lambda>), or as PjitFunction(jit(<lambda>)) if compiled."""
    function = re.sub(r"^(jit[_(])+", "", name.removeprefix(LAUNCH))
    return re.sub(r"[\W_]", "", function)


def _is_input(name: str) -> bool:
    """Return whether a span or a function of this name gets a batch, such as load_next_batch or __next__."""
    return bool(_INPUT_CALL.fullmatch(name)) or any(map(_INPUT_WORD.fullmatch, _words_in(name)))


def _is_other_work(name: str) -> bool:
    """The first word or the last says what a function is for: save_data and load_checkpoint get no batch."""
    words = _words_in(name)
    return any(map(_OTHER_WORD.fullmatch, words[:1] + words[-1:]))


def _words_in(name: str) -> list[str]:
    call = _PYTHON_CALL.fullmatch(name)
    if call:
        name = call["function"]
    elif name.startswith(LAUNCH):
        return []
    return [word.lower() for word in _WORD.findall(name)]


def _begins_within(spans: Events, others: Events) -> NDArray[np.bool_]:
    others = _outermost(others)
    begun = np.searchsorted(others.starts, spans.starts, "right")
    ended = np.searchsorted(others.ends, spans.starts, "right")
    return begun > ended


def _outermost(events: Events) -> Events:
    in_order = events.at(np.lexsort((-events.ends, events.starts)))
    ends_so_far = np.concatenate([[-np.inf], np.maximum.accumulate(in_order.ends)])
    return in_order.at(in_order.starts >= ends_so_far[:-1])
