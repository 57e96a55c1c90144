"""The `slicebench` group. A command's module is loaded only when that command is used."""

import click

from benchmarks.cli.base import LazyGroup

COMMANDS = {
    "run": "cli.run:run",
    "recipe": "cli.run:recipe",
    "resume": "cli.stored:resume",
    "cancel": "cli.stored:cancel",
    "list": "cli.listing:list_command",
    "show": "cli.stored:show",
    "logs": "cli.stored:logs",
    "compare": "cli.trends:compare",
    "history": "cli.trends:history",
    "report": "cli.reports:report",
    "export": "cli.reports:export",
    "delete": "cli.removal:delete",
    "prune": "cli.removal:prune",
    "check": "cli.check:check",
    "flags": "cli.flags:flags",
    "soak": "cli.soak:soak",
    "schedule": "cli.schedule:schedule",
    "estimate": "cli.estimate:estimate",
    "models": "cli.models:models",
    "workload": "compat.xpk.verbs:workload",
    "schema": "cli.authoring:schema",
    "init": "cli.authoring:init",
}


@click.group(cls=LazyGroup, lazy=COMMANDS)
@click.version_option(package_name="slicebench")
def slicebench() -> None:
    """Benchmark JAX workloads on this machine or on a cluster, and get a verdict with error bars.

    \b
    Example:
      slicebench run builtin --ab --add-xla-flag=--xla_backend_optimization_level=0

    \b
    Exit status: 0 all well; 1 a trial, check or gate failed; 2 bad input;
    3 cluster or store unreachable; 130 interrupted.
    """
