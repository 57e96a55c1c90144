"""The faults that MaxText reports in its own words.

They are from configs/pyconfig.py, configs/pyconfig_deprecated.py, common/metric_logger.py, common/profiler.py and
trainers/pre_train/train.py of https://github.com/AI-Hypercomputer/maxtext at e591f30c.
"""

from benchmarks.trainers.faults import Fault
from benchmarks.trainers.maxtext.finding import NOT_FOUND

_BAD_CONFIG = "refused its configuration"
_CHECK_THE_KEY = "Check `params` against the base.yml of your MaxText."

MAXTEXT_FAULTS = (
    # This one comes from the prelude that looks for MaxText.
    Fault(
        "exit",
        f"{NOT_FOUND}: (?P<quote>.*)",
        "has no MaxText",
        recurs="always",
        advice="Name an `image`, a `python` or a `source` that has it, or your own entry as `maxtext.module`.",
    ),
    Fault(
        "loss_not_finite",
        r"Aborting training due to (?:NaN|Inf) loss",
        "stopped because its loss was not finite",
        recurs="always",
    ),
    # MaxText goes on to list its hundreds of valid keys.
    Fault(
        "bad_config",
        r"(?:ValueError|MAXTEXT CONFIG ERROR): (?P<quote>'[\w.-]+') not in '\w+', '\w+', ",
        "was given a key that MaxText does not know",
        recurs="always",
        advice=_CHECK_THE_KEY,
    ),
    Fault(
        "bad_config",
        r"was passed at the command line but isn't in config|We received env `?\w+`? but it doesn't match",
        "was given a key that MaxText does not know",
        recurs="always",
        advice=_CHECK_THE_KEY,
    ),
    Fault(
        "bad_config",
        r"validation errors? for (?:MaxText|RL)Config|Couldn't parse value from (?:CLI or )?ENV"
        r"|(?:is|are) overridden by both|You are passing overrides by both CLI and ENV",
        _BAD_CONFIG,
        recurs="always",
    ),
    # MaxText starts JAX while it reads its configuration, and puts this heading on JAX's errors too.
    Fault(
        "bad_config",
        r"MAXTEXT CONFIG ERROR: (?![A-Z_]{7,}: |Unable to initialize backend|\[Errno|.*[Cc]onnection)",
        _BAD_CONFIG,
    ),
    Fault(
        "bad_config",
        r"Profiling requested but initial profiling step set past training final step",
        "would have begun its profile after its last step",
        recurs="always",
        advice="MaxText counts to the profile from the step at which it resumed. Set `maxtext.profile: false`.",
    ),
    Fault("training_stopped", r"Training stopped: ", "stopped early"),
)
