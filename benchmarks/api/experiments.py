"""The functions of the Python API that run flag experiments, and their results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from benchmarks.api.arguments import Place, argument_layers, as_list, as_text, request_of
from benchmarks.api.results import BisectionResult, TuningResult
from benchmarks.api.running import result_of_launch
from benchmarks.errors import InputError
from benchmarks.experiments.designs import Ablate, AblateBy, Bisect, BisectBy, Tune
from benchmarks.runs.launch_options import LaunchOptions
from benchmarks.runs.result import RunResult
from benchmarks.spec.recipe import Recipe


def ablate(
    recipe: Recipe | Place,
    *,
    by: AblateBy = "flag",
    only: Sequence[str] = (),
    use_compiler: bool = True,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    run_id: str | None = None,
    store: Place | None = None,
    check: bool = False,
) -> RunResult:
    """Leave out each flag or bundle in turn, as `slicebench flags ablate` does. The result's `effects` ranks them."""
    _require_choice(by, get_args(AblateBy))
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags)
    design = Ablate(by, as_list(only), use_compiler=use_compiler)
    options = LaunchOptions(experiment=design, store=as_text(store), run_id=run_id, check=check)
    return result_of_launch(request, options)


def bisect(
    recipe: Recipe | Place,
    *,
    by: BisectBy = "failure",
    only: Sequence[str] = (),
    max_trials: int | None = None,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    run_id: str | None = None,
    store: Place | None = None,
    check: bool = False,
    libtpu: Place | None = None,
) -> BisectionResult:
    """Find the smallest set of flags that makes a run bad, as `slicebench flags bisect` does."""
    _require_choice(by, get_args(BisectBy))
    if max_trials is not None and not (isinstance(max_trials, int) and max_trials >= 1):
        raise InputError(f"max_trials must be a whole number of 1 or more, not {max_trials!r}.")
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags)
    options = LaunchOptions(
        experiment=Bisect(by, as_list(only), max_trials),
        store=as_text(store),
        run_id=run_id,
        check=check,
        libtpu=as_text(libtpu),
    )
    result = result_of_launch(request, options)
    assert isinstance(result, BisectionResult)
    return result


def tune(
    recipe: Recipe | Place,
    *,
    trials: int | None = None,
    chip_hours: float | None = None,
    output: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    run_id: str | None = None,
    store: Place | None = None,
    check: bool = False,
    libtpu: Place | None = None,
) -> TuningResult:
    """Search the space under the recipe's `tune` key and confirm the winner, as `slicebench flags tune` does.

    The winner's recipe is written to `output`, which by default is RUN-tuned.yaml in the current folder.
    """
    budget = [
        *argument_layers("trials", "tune.trials", trials),
        *argument_layers("chip_hours", "tune.chip_hours", chip_hours),
        *argument_layers("chip_hours", "chip_hours", chip_hours),
    ]
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags, own_layers=budget)
    options = LaunchOptions(
        experiment=Tune(Path(output) if output else None),
        store=as_text(store),
        run_id=run_id,
        check=check,
        libtpu=as_text(libtpu),
    )
    result = result_of_launch(request, options)
    assert isinstance(result, TuningResult)
    return result


def _require_choice(by: str, choices: Sequence[str]) -> None:
    if by not in choices:
        raise InputError(f"`by` must be one of {', '.join(choices)}, not {by!r}.")
