"""Read, from the output of a pip that failed, why it failed."""

import re

_ERROR = re.compile(r"^ERROR: (.*)", re.MULTILINE)
# When pip cannot reach a registry, its error says only that it found no version. The cause is in a warning.
_BROKEN_CONNECTION = re.compile(r"after connection broken by '(.*)': ")
_OBJECT = re.compile(r"<[\w.]+ object at 0x\w+>[:,] ")
_URL = re.compile(r"(?P<scheme>\w+://)(?:\S*@)?(?P<host>[^\s/?#'\")]*)[^\s'\")]*")
_PATH_OF_A_URL = re.compile(r" with url: /\S*")


def failure_reason(output: str) -> str:
    """Return the reason in one line. A URL keeps only its host, because a credential can be in any other part."""
    errors = _ERROR.findall(output)
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("[notice]")]
    candidates = errors or lines or ["pip printed nothing"]
    reason: str = candidates[-1].strip().rstrip(".")
    broken_connections = _BROKEN_CONNECTION.findall(output)
    if broken_connections:
        cause = _OBJECT.sub("", broken_connections[-1])
        reason += f", after the connection failed with {cause}"
    reason = _PATH_OF_A_URL.sub("", reason)
    return _URL.sub(r"\g<scheme>\g<host>", reason)
