"""slicebench reads these lines by default. MaxText prints them, and the builtin trainer does the same."""

import re
from collections.abc import Sequence

NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+|(?i:nan|inf))"
_HIDDEN = "profiler activation/deactivation"
STEP_PATTERN = (
    # With hide_profiler_step_metric, MaxText prints some steps without their seconds.
    rf"completed (?:{_HIDDEN} |)step: *(?P<step>\d+), *(?:seconds: *(?P<seconds>{NUMBER})|(?=total_weights|loss))"
    rf"(?=.*?TFLOP/s/device: *(?P<tflops_per_s>{NUMBER})|)"
    rf"(?=.*?Tokens/s/device: *(?P<tokens_per_s>{NUMBER})|)"
    rf"(?=.*?[ ,]loss: *(?P<loss>{NUMBER})|)"
)
_VERSION = r"System Information: (\w+) Version: (\S+)"
_DEVICES = r"Num_devices: (\d{1,9})\b"
_LIBTPU_BUILD = r"^Built on .*\bcl/\d+"


def untimed_lines(slices: int) -> dict[str, str]:
    """Return a pattern for each reason that a step's line can give for not being steady."""
    patterns = {"ramp_up": "Rampup Batch Size Phase", "profiled": f"completed {_HIDDEN} step"}
    if slices > 1:
        patterns["fewer_slices"] = rf"live slice count: (?!{slices}\b)\d"
    return patterns


def devices_in(lines: Sequence[str]) -> int | None:
    """Return the number of JAX devices that these lines state, if they do."""
    found = re.search(_DEVICES, "\n".join(lines))
    return int(found[1]) if found else None


def versions_in(lines: Sequence[str]) -> dict[str, str]:
    """Return the versions that these lines state, by the name of the software."""
    versions = {}
    for line in lines:
        version = re.search(_VERSION, line)
        if version:
            versions[version[1].lower()] = version[2]
    for line in lines:
        build = re.search(_LIBTPU_BUILD, line)
        if build:
            versions["libtpu_build"] = build[0]
            break
    return versions
