"""Decide which process reads a flag, through which variable, and how the flag must be written there."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from xla_flags.errors import FlagError

Role = Literal["trainer", "proxy", "server", "worker"]
Channel = Literal["XLA_FLAGS", "LIBTPU_INIT_ARGS", "NEURON_CC_FLAGS", "args"]

ROLES: tuple[Role, ...] = ("trainer", "proxy", "server", "worker")
VARIABLES: tuple[Channel, ...] = ("XLA_FLAGS", "LIBTPU_INIT_ARGS", "NEURON_CC_FLAGS")

_PLATFORM_PREFIXES = {
    "tpu": ("xla_tpu_", "xla_sc_", "xla_jf_", "megascale_"),
    "gpu": ("xla_gpu_",),
    "cpu": ("xla_cpu_",),
}


@dataclass(frozen=True)
class Target:
    """Flags are resolved for a target. `platform` is tpu, gpu, neuron or cpu."""

    platform: str
    pathways: bool = False

    @property
    def roles(self) -> tuple[Role, ...]:
        return ROLES if self.pathways else ("trainer",)

    def route(self, name: str, role: Role | None = None, channel: Channel | None = None) -> tuple[Role, Channel]:
        """Return where the flag `name` goes, given whatever the user said of its role and its variable."""
        if channel == "NEURON_CC_FLAGS":
            return "trainer", channel
        in_xla_flags = channel == "XLA_FLAGS" or (channel is None and name.startswith("xla_dump_"))
        if not self.pathways:
            if channel:
                return "trainer", channel
            if in_xla_flags or self.platform != "tpu":
                return "trainer", "XLA_FLAGS"
            return "trainer", "LIBTPU_INIT_ARGS"
        if not role:
            role = "worker" if name.startswith("megascale_") else "proxy"
        if in_xla_flags or role == "trainer":
            return role, "XLA_FLAGS"
        return role, "args"


def platform_of(name: str) -> str | None:
    """Return the one platform that a flag's name ties it to, if there is one."""
    for platform, prefixes in _PLATFORM_PREFIXES.items():
        if name.startswith(prefixes):
            return platform
    return None


def variable_value(channel: Channel, flags: Iterable[str]) -> str:
    """Return the flags as the value of the environment variable `channel`."""
    return " ".join(_written_for(channel, flag) for flag in flags)


@lru_cache(maxsize=1024)  # Every trial of a run has much the same flags.
def _written_for(channel: Channel, flag: str) -> str:
    name, _, value = flag.partition("=")
    has_space = any(character.isspace() for character in value)
    if channel == "LIBTPU_INIT_ARGS" and has_space:
        raise FlagError(f"libtpu splits LIBTPU_INIT_ARGS at every space, so {flag!r} cannot reach it. Drop the space.")
    if channel == "XLA_FLAGS" and (has_space or value.startswith(("'", '"')) or value.endswith((",", ";"))):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return f'{name}="{escaped}"'
    return flag
