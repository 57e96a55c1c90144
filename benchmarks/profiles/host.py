"""Tell what the trainer's thread was doing, from the names of its spans and of the Python functions that it called."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.profiles.planes import Events
from benchmarks.profiles.reader import LAUNCH
from benchmarks.profiles.timelines import Thread

_PYTHON_CALL = re.compile(r"\$(?P<place>.*?)(:\d+)? (?P<function>\S+)")
_WORD = re.compile(r"[A-Z]?[a-z]+")
_INPUT_WORD = re.compile(r"inputs?|data(set|loader)?|load(er|ing)?|batch(es)?|next|prefetch|infeed")
_OTHER_WORD = re.compile(r"checkpoint|ckpt|save|write|log|metrics?|eval(uate)?|handle|rng|key|compile|executable")
"""A name with one of these is no input, though it has one of the words above."""


class Activities(NamedTuple):
    """The spans of the trainer's thread that lie within a step, and do not hold the whole of it."""

    input: Events
    outermost: Events
    """These do not overlap, and are in order."""


def activities_of(thread: Thread, program: str, longest_ps: float) -> Activities:
    """`program` is the name of the step's main program. No span that is longer than `longest_ps` counts."""
    events = thread.events
    own_launch = f"{LAUNCH}{program.removeprefix('jit_')})"
    launch_kinds = [kind for kind, name in thread.names.items() if name == own_launch]
    is_launch = np.isin(events.kinds, launch_kinds)
    landmarks = np.sort(np.concatenate([events.starts[is_launch], thread.steps.starts]))
    holds_a_landmark = np.searchsorted(landmarks, events.ends) > np.searchsorted(landmarks, events.starts, "right")
    is_step = np.isin(events.kinds, thread.steps.kinds)
    is_too_long = events.ends - events.starts > longest_ps
    within = events.at((is_launch | ~holds_a_landmark) & ~is_step & ~is_too_long)

    input_kinds = [kind for kind, name in thread.names.items() if is_input(name)]
    input_spans = within.at(np.isin(within.kinds, input_kinds))
    return Activities(input_spans.at(~_is_contextlibs_next(input_spans, thread)), _outermost(within))


def is_input(name: str) -> bool:
    """Return whether a span or a function of this name gets a batch, such as load_next_batch or __next__."""
    call = _PYTHON_CALL.fullmatch(name)
    if call:
        name = call["function"]
    elif name.startswith(LAUNCH):
        return False
    words = [word.lower() for word in _WORD.findall(name)]
    if any(map(_OTHER_WORD.fullmatch, words)):
        return False
    return name == "device_put" or any(map(_INPUT_WORD.fullmatch, words))


def shown_name(name: str) -> str:
    """Return `$train.py:12 load` as `train.py: load`, since an edit moves a function's line."""
    call = _PYTHON_CALL.fullmatch(name)
    return f"{call['place']}: {call['function']}" if call else name


def _is_contextlibs_next(spans: Events, thread: Thread) -> NDArray[np.bool_]:
    """contextlib runs each half of a context manager by calling `next`, and that fetches no batch."""
    next_kinds = [kind for kind, name in thread.names.items() if name == "$builtins next"]
    contextlib_kinds = [kind for kind, name in thread.names.items() if name.startswith("$contextlib.py:")]
    contextlib_calls = _outermost(thread.events.at(np.isin(thread.events.kinds, contextlib_kinds)))
    calls_begun = np.searchsorted(contextlib_calls.starts, spans.starts, "right")
    calls_ended = np.searchsorted(contextlib_calls.ends, spans.starts, "right")
    return np.isin(spans.kinds, next_kinds) & (calls_begun > calls_ended)


def _outermost(events: Events) -> Events:
    in_order = events.at(np.lexsort((-events.ends, events.starts)))
    ends_so_far = np.concatenate([[-np.inf], np.maximum.accumulate(in_order.ends)])
    return in_order.at(in_order.starts >= ends_so_far[:-1])
