"""The options by which `list`, `index` and `prune` choose stored runs."""

from collections.abc import Sequence
from dataclasses import replace

import click

from benchmarks.cli.option_classes import Options, option
from benchmarks.errors import InputError
from benchmarks.runs.listing import STATES_TO_FILTER_BY, RunFilter
from benchmarks.runs.periods import local_time, period_of


class WhoseRunsOptions(Options):
    owner: Sequence[str] = option(
        "--owner", multiple=True, metavar="USER", help="Only the runs that this user started."
    )
    recipe: str | None = option("--recipe", metavar="NAME", help="Only the runs of this recipe.")

    def run_filter(self) -> RunFilter:
        return RunFilter(owners=self.owner, recipe=self.recipe)


class FilterOptions(WhoseRunsOptions):
    state: Sequence[str] = option(
        "--state",
        multiple=True,
        type=click.Choice(STATES_TO_FILTER_BY, case_sensitive=False),
        help="Only the runs in this state. `failed` is a finished run with a failed trial.",
    )
    since: str | None = option(
        "--since", metavar="WHEN", help="Only the runs started since this date or age, such as 2026-12-31 or 7d."
    )
    until: str | None = option("--until", metavar="WHEN", help="Only those started up to then. A date counts whole.")

    def run_filter(self) -> RunFilter:
        chosen = replace(super().run_filter(), states=self.state)
        if self.since is not None:
            chosen = replace(chosen, since=period_of("--since", self.since).start)
        if self.until is not None:
            chosen = replace(chosen, until=period_of("--until", self.until).end)
        if chosen.since >= chosen.until:
            raise InputError(
                f"--since ({local_time(chosen.since)}) is not before --until ({local_time(chosen.until)}). Swap them."
            )
        return chosen
