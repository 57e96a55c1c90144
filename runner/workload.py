"""A workload is a set of roles on an accelerator, each with its argv and env. Both back ends run exactly this."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from runner.archives import Archive
from runner.hardware.accelerators import Accelerator
from runner.last_words.rules import ErrorRules
from runner.settings import Cluster, Pathways, Section, Text
from xla_flags.routing import Role

Framework = Literal["mcjax", "pathways"]
Method = Literal["sigterm", "kill", "delete_pod"]
"""A running workload can be disrupted in these ways."""


class Fact(Enum):
    """A fact is a value that only the back end knows. It fills the value in for each trainer process."""

    RANK = "rank"
    COORDINATOR_HOST = "coordinator_host"
    COORDINATOR_PORT = "coordinator_port"
    COORDINATOR_ADDRESS = "coordinator_address"
    COLLECTIVES_ADDRESS = "collectives_address"
    """This is a second port on rank 0, for a runtime whose processes find each other without JAX."""


class FromSecret(Section):
    """A key of a Kubernetes Secret. On this machine, the variable is taken from the environment instead."""

    secret: Text
    key: Text


EnvValue = str | Fact | FromSecret


@dataclass(frozen=True)
class Program:
    """This is what a role runs. For Pathways' servers, `argv` is what follows the arguments that they always need."""

    argv: tuple[str, ...] = ()
    env: Mapping[str, EnvValue] = field(default_factory=dict)
    executable: str | None = None
    """If `argv` starts with a prelude, this is the program that it ends in, and that must exist."""


@dataclass(frozen=True)
class Workload:
    name: str
    accelerator: Accelerator
    programs: Mapping[Role, Program]
    slices: int = 1
    framework: Framework = "mcjax"
    image: str | None = None
    max_restarts: int = 0
    fatal_exit_codes: tuple[int, ...] = ()
    error_rules: ErrorRules = field(default_factory=ErrorRules)
    """These say which errors would only come again after a restart."""
    time_limit_s: float | None = None
    attempt_limit_s: float | None = None
    """On a cluster and with no `time_limit_s`, the workload fails if one attempt takes this long."""
    grace_s: float = 30
    """This is the time between SIGTERM and SIGKILL."""
    ttl_s: int | None = None
    """A finished JobSet is kept for this long. By default it is kept until it is deleted."""
    labels: Mapping[str, str] = field(default_factory=dict)
    cluster: Cluster = field(default_factory=Cluster)
    pathways: Pathways = field(default_factory=Pathways)
    source: Archive | None = None
    """The trainer runs in a copy of it."""
    containers_per_host: int = 1
    """Each host runs this many trainers. Under Pathways it is 1."""
    turns: int = 0
    """If this is not 0, the trainer's program runs so many workloads one after another. See runner/turns."""

    @property
    def chips(self) -> int:
        return self.accelerator.chips * self.slices

    @property
    def stand_in(self) -> bool:
        return is_stand_in(self.framework, self.accelerator)

    @property
    def on_pathways(self) -> bool:
        return self.framework == "pathways" and not self.stand_in

    @property
    def processes(self) -> int:
        """This is the number of trainer processes."""
        if self.framework == "pathways":
            return 1
        return self.accelerator.hosts * self.slices * self.containers_per_host

    def program(self, role: Role) -> Program:
        return self.programs.get(role, Program())

    def trainer_env(self) -> dict[str, EnvValue]:
        """Return the variables that every trainer on this accelerator needs. The workload's own override them."""
        env: dict[str, EnvValue] = {"PYTHONUNBUFFERED": "1"}
        accelerator = self.accelerator
        if accelerator.platform != "tpu":
            env["JAX_COORDINATOR_ADDRESS"] = Fact.COORDINATOR_ADDRESS
            env["JAX_PROCESS_COUNT"] = str(self.processes)
            env["JAX_PROCESS_ID"] = Fact.RANK
        if accelerator.platform == "cpu":
            env["JAX_PLATFORMS"] = "cpu"
            env["JAX_NUM_CPU_DEVICES"] = str(self.chips // self.processes)
        if accelerator.platform == "gpu":
            # JAX raises if a platform that is named here fails to start, where it would otherwise go on with the CPU.
            # The alias `gpu` would not do, because it also names ROCm.
            env["JAX_PLATFORMS"] = "cuda,cpu"
            # These are xpk's names, which training scripts read.
            env["NNODES"] = str(self.processes)
            env["NODE_RANK"] = Fact.RANK
            env["GPUS_PER_NODE"] = str(accelerator.devices_per_host)
            env["JAX_COORDINATOR_PORT"] = Fact.COORDINATOR_PORT
        if accelerator.platform == "neuron":
            env["NEURON_RT_ROOT_COMM_ID"] = Fact.COLLECTIVES_ADDRESS
            env["NEURON_PJRT_PROCESSES_NUM_DEVICES"] = ",".join([str(accelerator.devices_per_host)] * self.processes)
            env["NEURON_PJRT_PROCESS_INDEX"] = Fact.RANK
        return {**env, **self.program("trainer").env}


def is_stand_in(framework: Framework, accelerator: Accelerator) -> bool:
    """Pathways has no servers for CPUs. There, one plain JAX process that drives every device stands in for it."""
    return framework == "pathways" and accelerator.platform == "cpu"


def facts(rank: str, host: str, port: int, collectives_port: int) -> dict[Fact, str]:
    return {
        Fact.RANK: rank,
        Fact.COORDINATOR_HOST: host,
        Fact.COORDINATOR_PORT: str(port),
        Fact.COORDINATOR_ADDRESS: f"{host}:{port}",
        Fact.COLLECTIVES_ADDRESS: f"{host}:{collectives_port}",
    }
