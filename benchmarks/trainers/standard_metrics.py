"""These are the lines from which the built-in metrics are read, unless a trainer knows better.

They were checked against these sources:

- MaxText at e591f30c: `print_mem_stats` and `print_compiled_memory_stats` in src/maxtext/utils/max_utils.py. It leaves
  the timing of checkpoints to Orbax.
- Orbax 0.12.13: _src/logging/event_tracking.py. Orbax 0.11.13 and 0.11.28: _src/checkpointers/.
- AXLearn at 34aed43c: trainer.py, checkpointer.py and array_serialization.py in axlearn/common/. Its own checkpointer
  does not use Orbax, and its Orbax checkpointer does not log these lines.
"""

from typing import NamedTuple

from benchmarks.spec.keys.metrics import Reduce


class MetricLine(NamedTuple):
    """One way in which a log states a built-in metric."""

    metric: str
    pattern: str
    """It has the group `value`."""
    scale: float = 1
    """The value times this is in the metric's unit."""
    sign: str = ""
    """Plain text that every such line holds. A long log is searched once for each sign, and for the pattern only
    where its sign is. So lines should share their signs, and a single rare letter is the quickest."""


_VALUE = r"(?P<value>\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
# The logs round, so a size of 0.0 says only that the model is tiny. It is no figure.
_SIZE = rf"(?![0.]+[ GM]){_VALUE}"

# MaxText and AXLearn write GB and MB, but they divide by powers of 1024.
_MEMORY_LINES = (
    # MaxText: what a device holds after the first step. Its line for the host's RAM differs only in the arrow.
    MetricLine("peak_memory", rf"Using \(GB\) {_SIZE} / (?!.*-->)", sign="B"),
    # MaxText and AXLearn: what the compiled step needs on a device, with the buffers that live only during the step.
    MetricLine("peak_memory", rf"Total (?:(?:estimated )?memory size|HBM memory): {_SIZE} ?GB", sign="B"),
    MetricLine("peak_memory", rf"Total HBM memory: {_SIZE}MB", scale=1 / 1024, sign="B"),
)

# Each of these times a whole save or restore. Orbax also logs "Finished blocking save" and "Finished blocking load",
# and AXLearn "D2H during save". Those time a part of the same event, and must not match.
_ORBAX_SAVE = r"Finished (?:a?synchronous |async_)?save(?: \(blocking \+ background\))?(?: in|\. Time taken:)"
_CHECKPOINT_LINES = (
    MetricLine("checkpoint_save", rf"{_ORBAX_SAVE} {_VALUE} ?s", sign="Finished "),
    MetricLine(
        "checkpoint_restore",
        rf"Finished (?:load|restoring checkpoint)(?: \(.+?\))? in {_VALUE} seconds",
        sign="Finished ",
    ),
    # AXLearn's own checkpointer.
    MetricLine("checkpoint_save", rf"Serialization of \S+ completed in {_VALUE} seconds", sign="erializ"),
    MetricLine("checkpoint_restore", rf"deserialize took {_VALUE} seconds", sign="erializ"),
)

REDUCE: dict[str, Reduce] = {"peak_memory": "max", "checkpoint_save": "mean", "checkpoint_restore": "mean"}
METRIC_LINES = (*_MEMORY_LINES, *_CHECKPOINT_LINES)
