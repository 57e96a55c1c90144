"""slicebench reads these lines by default. MaxText prints them, and the builtin trainer does the same."""

import re
from collections.abc import Sequence

NUMBER = r"[-+]?(?:\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+|(?i:nan|inf))"
STEP_PATTERN = (
    rf"completed step: *(?P<step>\d+), *seconds: *(?P<seconds>{NUMBER})"
    rf"(?=.*?TFLOP/s/device: *(?P<tflops_per_s>{NUMBER})|)"
    rf"(?=.*?Tokens/s/device: *(?P<tokens_per_s>{NUMBER})|)"
    rf"(?=.*?[ ,]loss: *(?P<loss>{NUMBER})|)"
)
_VERSION = r"System Information: (\w+) Version: (\S+)"
_LIBTPU_BUILD = r"^Built on .*\bcl/\d+"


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
