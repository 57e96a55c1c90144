"""The `slicebench` group. A command's module is loaded only when that command is used."""

import click

from benchmarks.cli.base import LazyGroup

COMMANDS_BY_JOB = {
    "Start here": {
        "import": "importing.command:import_command",
        "init": "cli.authoring:init",
        "check": "cli.check:check",
        "run": "cli.run:run",
        "show": "cli.stored:show",
        "report": "cli.reports:report",
    },
    "Follow a run": {
        "list": "cli.listing:list_command",
        "logs": "cli.stored:logs",
        "resume": "cli.stored:resume",
        "cancel": "cli.stored:cancel",
    },
    "Experiment": {
        "why": "cli.why:why",
        "flags": "cli.flags:flags",
        "estimate": "cli.estimate:estimate",
        "models": "cli.models:models",
    },
    "Watch over time": {
        "history": "cli.trends:history",
        "compare": "cli.trends:compare",
        "import-logs": "cli.import_logs:import_logs",
        "soak": "cli.soak:soak",
        "schedule": "cli.schedule:schedule",
    },
    "Keep a team's results": {
        "export": "cli.reports:export",
        "index": "cli.index:index",
        "delete": "cli.removal:delete",
        "prune": "cli.removal:prune",
    },
    "Use MaxText's and xpk's command lines": {
        "recipe": "cli.run:recipe",
        "workload": "compat.xpk.verbs:workload",
    },
    "Set up an editor": {
        "schema": "cli.authoring:schema",
    },
}
COMMANDS = {name: place for commands in COMMANDS_BY_JOB.values() for name, place in commands.items()}


class GroupedByJob(LazyGroup):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, COMMANDS))
        for job, names in COMMANDS_BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(name_width), summary) for name, summary in self.summaries(ctx, names)])


@click.group(cls=GroupedByJob, lazy=COMMANDS)
@click.version_option(package_name="slicebench")
def slicebench() -> None:
    """Benchmark JAX workloads on this machine or on a cluster, and get a verdict with error bars.

    \b
    Examples:
      slicebench run builtin --ab --add-xla-flag=--xla_backend_optimization_level=0
      slicebench import run_recipe.sh -o llama.yaml
      slicebench run llama.yaml --ab --remove-xla-flag xla_enable_async_all_gather

    \b
    Exit status: 0 all well; 1 a trial, check or gate failed; 2 bad input;
    3 cluster or store unreachable; 130 interrupted.
    """
