"""Read a manifest as it is published: with placeholders for envsubst, and with xpk's lines around its command."""

import re
from collections.abc import Container
from typing import Any

from benchmarks.importing.variables import HOST_VARIABLES, TO_FILL_IN, Variables, gap_to_fill_in, plain_variable
from benchmarks.spec.limits import Size
from benchmarks.spec.yaml_text import parse_yaml
from xla_flags.routing import VARIABLES
from xla_flags.shell.syntax import descendants, parse, statements
from xla_flags.shell.values import GAP, shown, unknown

_PLACEHOLDER = re.compile(r"(?<![$\\])\$(?:\{[A-Za-z_]\w*\}|[A-Za-z_]\w*)", re.ASCII)
_WITH_A_DEFAULT = re.compile(r"\$\{(?P<name>[A-Za-z_]\w*):?-(?P<default>[^{}$]*)\}", re.ASCII)
_STARTS_IN_THE_BACKGROUND = re.compile(r"&\s*PID=\$!")
_OWN_LINES = re.compile(
    r"echo \"?(XPK|GCluster) (Start|End).*|_sigterm ?\(\).*|trap _sigterm SIGTERM|PID=\$!|while kill -0 \$PID.*done"
    r"|wait \$PID|EXIT_CODE=\$\?|echo \"?EXIT_CODE=.*|exit \$EXIT_CODE"
    r"|if \[ \"?\$EXIT_CODE\"? [^]]*\];?\s*then\s+exit .*fi",
    re.DOTALL | re.IGNORECASE,
)
"""These are the lines of xpk 1.16.0 (core/docker_container.py). slicebench passes signals on by itself."""


def documents_of(text: str, origin: str) -> list[dict[str, Any]]:
    """Return the objects of a YAML or JSON file, with a gap in the place of each placeholder."""
    text = _PLACEHOLDER.sub(lambda placeholder: unknown(placeholder[0]), text)
    text = TO_FILL_IN.sub(gap_to_fill_in, text)
    size = Size(origin)
    documents = []
    lines_before = 0
    for part in re.split(r"(?m)^---[ \t]*(?:#.*)?$", text):
        # Empty lines stand for the earlier documents, so that an error names the file's own line.
        data = parse_yaml("\n" * lines_before + part, origin, ("pod_patch",), size).data if part.strip() else None
        lines_before += part.count("\n")
        items = data.get("items", [data]) if isinstance(data, dict) else []
        documents += [item for item in items or () if isinstance(item, dict)]
    return documents


def filled_in(data: Any, variables: Variables) -> Any:
    """Return the data with the user's values in place of its placeholders. Commands are left to `filled_in_command`."""
    if isinstance(data, dict):
        keeps_commands = "image" in data and "command" in data
        return {
            filled_in(key, variables): value
            if keeps_commands and key in ("command", "args")
            else filled_in(value, variables)
            for key, value in data.items()
        }
    if isinstance(data, list):
        return [filled_in(item, variables) for item in data]
    if not isinstance(data, str):
        return data
    variables.mentioned.update(found["name"] for found in _WITH_A_DEFAULT.finditer(data))
    text = _WITH_A_DEFAULT.sub(lambda found: variables.values.get(found["name"], found["default"]), data)
    return GAP.sub(lambda gap: variables.given_for(gap[0]), text)


def filled_in_command(text: str, env_names: Container[str], variables: Variables) -> str:
    """Return shell text with its placeholders filled in. A variable that the pod's own shell has is no placeholder."""

    def replacement(gap: re.Match[str]) -> str:
        name = plain_variable(gap[0]) or ""
        is_assigned_earlier = re.search(
            rf"""(?<![\w-])({name}\+?=\S*\s|(for|read|read -r) {name}\b)""", text[: gap.start()]
        )
        is_of_the_pod = name in env_names or name in HOST_VARIABLES or name in VARIABLES
        # The pod's shell expands nothing in single quotes, so only envsubst can have filled such a place.
        is_for_envsubst = name in variables.values or (name in env_names and _is_in_single_quotes(text, gap.start()))
        if is_assigned_earlier or (is_of_the_pod and not is_for_envsubst):
            return shown(gap[0])
        return variables.given_for(gap[0])

    return GAP.sub(replacement, text)


def _is_in_single_quotes(text: str, position: int) -> bool:
    """Text that is given to another shell, after -c, does not count."""
    byte = len(text[:position].encode())
    script = parse(text)
    for node in descendants(script.root):
        if node.type == "raw_string" and node.start_byte < byte < node.end_byte:
            return not re.search(r"-\w*c\s+\Z", script.between(0, node.start_byte))
    return False


def without_xpks_lines(text: str) -> str:
    """Return the user's own command, if xpk's start and signal lines are around it."""
    script = parse(text)
    if not _STARTS_IN_THE_BACKGROUND.search(text) or "_sigterm" not in text or script.first_error():
        return text
    kept = []
    for statement in statements(script.root):
        source = script.source(statement).strip()
        if statement.type == "subshell":
            kept.append(source[1:-1].strip())
        elif not _OWN_LINES.fullmatch(source):
            kept.append(source)
    return "\n".join(kept)
