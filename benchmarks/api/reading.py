"""The functions of the Python API that run no trial: `check`, `compare`, `history` and `report`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from html import escape
from typing import Any, Literal

from benchmarks.api.arguments import Place, argument_layers, as_text, id_of, request_of, store_of
from benchmarks.api.logged import Logged
from benchmarks.checks.model import TIME_LIMIT_S
from benchmarks.errors import InputError
from benchmarks.planning.plan import UNNAMED_RECIPE
from benchmarks.reports.content import report_of
from benchmarks.reports.files import REPORT_FORMATS, format_of, write_file
from benchmarks.reports.markdown import as_markdown
from benchmarks.runs.check import LONGEST_COMPILE_TIME_LIMIT_S, CheckOptions, CheckResult, check_request
from benchmarks.runs.compare_runs import RunComparison, compare_runs
from benchmarks.runs.history import History, HistoryResult, accept_run
from benchmarks.runs.result import RunResult
from benchmarks.spec.layers import SUFFIXES, merged, recipe_layers
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.validation import validated


@dataclass(frozen=True)
class RunReport:
    """A run's report in both formats. A notebook shows it as the page."""

    run: str
    answer: str
    """The report's first sentence."""
    markdown: str = field(repr=False)
    html: str = field(repr=False)
    """A whole page that needs no other file."""
    file: str | None = None
    """The file that was written, if one was asked for."""

    def _repr_html_(self) -> str:
        # Outside a frame, the page's style sheet would restyle the whole notebook.
        style = "width: 100%; height: 800px; border: 0"
        return f'<iframe title="Report" sandbox="" style="{style}" srcdoc="{escape(self.html)}"></iframe>'


def check(
    recipe: Recipe | Place,
    *,
    settings: Mapping[str, Any] | None = None,
    add_xla_flags: Sequence[str] = (),
    remove_xla_flags: Sequence[str] = (),
    ab: bool = False,
    libtpu: Place | None = None,
    compile: bool = False,
    python: Place | None = None,
    compile_time_limit: float = TIME_LIMIT_S,
    store: Place | None = None,
    context: str | None = None,
    kubeconfig: Place | None = None,
) -> CheckResult:
    """Find what would fail, as `slicebench check` does. If a variant would fail, the result's `ok` is false.

    `settings` is `--set`. `libtpu` is a version or a path. `compile` compiles the model too, with the interpreter
    `python`, and gives up on a variant after `compile_time_limit` seconds. With `context` or `kubeconfig`, each
    variant's `scheduling` says whether that cluster would schedule it.
    """
    if python and not compile:
        raise InputError("`python` is for compiling the model. Add compile=True, or leave it out.")
    if not 0 < compile_time_limit <= LONGEST_COMPILE_TIME_LIMIT_S:
        raise InputError(f"compile_time_limit must be above 0 and at most {LONGEST_COMPILE_TIME_LIMIT_S:,} seconds.")
    options = CheckOptions(
        libtpu=as_text(libtpu),
        store=as_text(store),
        with_model=compile,
        python=as_text(python),
        compile_time_limit_s=compile_time_limit,
        asks_cluster=context is not None or kubeconfig is not None,
    )
    listener = Logged()
    cluster_layers = [
        *argument_layers("context", "cluster.context", context),
        *argument_layers("kubeconfig", "cluster.kubeconfig", as_text(kubeconfig)),
    ]
    request = request_of(recipe, settings, add_xla_flags, remove_xla_flags, ab)
    request = replace(request, overrides=[*request.overrides, *cluster_layers])  # They win, as --context does.
    result = check_request(request, options, listener)
    for warning in _distinct_warnings(result):
        listener.warn(warning)
    return result


def compare(baseline: str | RunResult, run: str | RunResult, *, store: Place | None = None) -> RunComparison:
    """Give verdicts on a run's variants against their counterparts in another run, as `slicebench compare` does.

    Write "RUN:VARIANT" to choose one variant of either run.
    """
    return compare_runs(store_of(store, baseline, run), id_of(baseline), id_of(run), Logged())


def history(
    recipe: Recipe | Place, *, accept: str | RunResult | None = None, store: Place | None = None
) -> HistoryResult:
    """Return a recipe's runs over time. The result's `ok` is true where `slicebench history --gate` would pass.

    A string is a recipe's name, unless it ends in .yaml, .yml or .json. `accept` first records in the store that
    this run's figures are the ones to keep to from now on.
    """
    name = _recipe_name(recipe)
    opened_store = store_of(store, accept)
    if accept is not None:
        accept_run(opened_store, name, id_of(accept), Logged())
    past = History(opened_store, name)
    listener = Logged()
    for note in past.unreadable_notes():
        listener.warn(note)
    result = past.result()
    obstacle = past.why_gate_cannot_judge()
    if obstacle:
        listener.warn(obstacle)
    return result


def report(
    run_id: str | RunResult,
    *,
    output: Place | None = None,
    format: Literal["html", "markdown"] | None = None,
    store: Place | None = None,
) -> RunReport:
    """Return a run's report, as `slicebench report` makes it.

    A file is written only if `output` names one. Its format is `format`, or else follows its suffix.
    """
    from benchmarks.reports.page import as_html  # Only the page needs the slow chart library.

    file = as_text(output)
    if format is not None and format not in REPORT_FORMATS:
        raise InputError(f"There is no report format {format}. The formats are {' and '.join(REPORT_FORMATS)}.")
    if format is not None and file is None:
        raise InputError("`format` is for the file that `output` names. The result has both `html` and `markdown`.")
    file_format = format or format_of(file, REPORT_FORMATS)
    content = report_of(store_of(store, run_id), id_of(run_id))
    result = RunReport(content.run, content.answer, as_markdown(content), as_html(content), file)
    if file is not None:
        write_file(file, result.html if file_format == "html" else result.markdown)
    listener = Logged()
    for caution in content.cautions:
        listener.warn(caution)
    return result


def _distinct_warnings(result: CheckResult) -> list[str]:
    warnings = []
    for variant in result.variants:
        warnings += [finding.message for finding in variant.findings if finding.severity == "warning"]
    return list(dict.fromkeys(warnings))


def _recipe_name(recipe: Recipe | Place) -> str:
    if isinstance(recipe, str) and not recipe.endswith(SUFFIXES):
        return recipe
    name = merged(layer.data for layer in recipe_layers(recipe)).get("name")
    return validated({"name": name}, Recipe).name or UNNAMED_RECIPE
