"""Read MaxText's metrics file, and the params that it logs. Any trainer may write these, as with the standard log.

The shapes are those of src/maxtext/common/metric_logger.py and configs/pyconfig.py in AI-Hypercomputer/maxtext
(e591f30c). They were the same at the tag tpu-recipes-v0.1.2.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_SECONDS = "perf/step_time_seconds"
_TFLOPS = "perf/per_device_tflops_per_sec"
_WORDS_IN_A_STEP_LINE = {
    _SECONDS: "seconds",
    _TFLOPS: "TFLOP/s/device",
    "perf/per_device_tokens_per_sec": "Tokens/s/device",
    "learning/total_weights": "total_weights",
    "learning/loss": "loss",
}
_PARAM = re.compile(r"Config param (\w+): ?(.*)")
_NAME_OF_AN_ENUM = re.compile(r"^[A-Z][a-z]\w*\.(?=[A-Z][A-Z0-9_]*$)")


def line_of_record(record: Mapping[str, Any]) -> str | None:
    """Return the line that the log has for a record of the metrics file. The record's other figures follow it."""
    step = record.get("step")
    is_of_an_evaluation = any(key.startswith("eval/") for key in record)
    if step is None or not (_SECONDS in record or is_of_an_evaluation):
        return None
    number = str(step).removesuffix(".0")
    others = [f"{key}: {value}" for key, value in record.items() if "/" in key]
    if _SECONDS not in record:
        return ", ".join([f"evaluation at {number}", *others])

    parts = []
    if "learning/current_learning_rate" in record and _TFLOPS not in record:
        parts.append("[Rampup Batch Size Phase]")  # MaxText records no rates while the batch grows.
    parts.append(f"completed step: {number}")
    parts += [f"{words}: {record[key]}" for key, words in _WORDS_IN_A_STEP_LINE.items() if key in record]
    return ", ".join([*parts, *others])


def params_in(lines: Sequence[str]) -> dict[str, str]:
    """Return the params that these lines state. `DatasetType.SYNTHETIC` is returned as `SYNTHETIC`."""
    params = {}
    for name, value in _PARAM.findall("\n".join(lines)):
        params[name] = _NAME_OF_AN_ENUM.sub("", value.strip())
    return params
