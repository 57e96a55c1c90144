"""`estimate`."""

import itertools
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from benchmarks import cost_model
from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.estimate_tables import print_estimates, print_ranking
from benchmarks.cli.llm_analysis import given_options, llm_analysis_options, option_layers
from benchmarks.cli.options import PATH, Options, json_option, option_layer, recipe_argument, request_from, set_option
from benchmarks.cost_model import Estimate, EstimateError
from benchmarks.cost_model.sketch import USABLE_MEMORY
from benchmarks.errors import InputError
from benchmarks.estimates.csv_rows import BadRow, read_rows
from benchmarks.estimates.layout_search import best_layouts, layout_name, layouts_recipe, measured_by
from benchmarks.estimates.record import Estimated
from benchmarks.estimates.variants import training_of
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.files import read_text
from benchmarks.spec.keys.estimates import OnPaper
from benchmarks.spec.layers import Layer, bundled_recipes, find_recipe
from benchmarks.spec.variant import Variant
from benchmarks.spec.yaml_text import recipe_text
from benchmarks.text import counted
from runner.names import slug

T = TypeVar("T")

_MOST_PROBLEMS = 20
_MOST_SEARCHES = 20


@click.command(cls=Command)
@recipe_argument(required=False)
@set_option
@click.option("--tokens", type=click.FloatRange(0, 1e30, min_open=True), metavar="N", help="A token budget: 270e9.")
@click.option("--price", type=click.FloatRange(0, 1e12), metavar="N", help="The price of one chip-hour.")
@click.option("--search", is_flag=True, help="Rank the layouts that fit, and write the best as a recipe.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="How many layouts to keep.  [default: 5]")
@click.option("--output", type=PATH, metavar="FILE", help="Where --search writes.  [default: NAME_layouts.yaml]")
@click.option("--csv", type=PATH, metavar="FILE", help="Estimate each row of a table, instead of a recipe.")
@click.option("--output_dir", "--output-dir", type=PATH, metavar="DIR", help="Also save the result there, as JSON.")
@json_option
@llm_analysis_options
def estimate(recipe: str | None, **options: Any) -> None:
    """Estimate step time, memory and cost on paper, from a recipe, a table, or llm-analysis' options.

    \b
    Examples:
      slicebench estimate mt_nlg_530b_ideal --price 2.5
      slicebench estimate llama_pw_vs_mcjax --search
      slicebench estimate --model_name llama3-70b --gpu_name h100 --total_num_gpus 64 --tokens 1e12
    """
    if (options["top"] or options["output"]) and not options["search"]:
        raise click.UsageError("--top and --output are for --search. Add that, or leave them out.")
    try:
        if options["csv"]:
            if recipe or options["search"] or options["assignments"] or given_options(options):
                raise click.UsageError("--csv takes every setting from the table. Leave out the recipe and the others.")
            return _estimate_table(Path(options["csv"]), options)
        if not recipe and not (options["model_name"] and options["gpu_name"]) and not options["assignments"]:
            raise click.UsageError("Give a recipe, or --csv FILE, or --model_name with --gpu_name.")
        layers, notes = option_layers(options)
        budget = ((key, options[key]) for key in ("tokens", "price") if options[key] is not None)
        layers += [option_layer(f"--{key}", f"estimate.{key}", value) for key, value in budget]
        unnamed = [Layer({"name": options["model_name"] or "estimate"}, "--model_name")]
        request = request_from(recipe or unnamed, options, layers)
        plan = make_plan(request)
        if options["search"]:
            return _search(recipe, request, plan, options)
        rows = _for_each(plan.variants, lambda it: _row(it.name, it, cost_model.estimate(training_of(it))))
    except EstimateError as error:
        raise InputError(*(f"{line}." for line in str(error).splitlines())) from None
    if any((paper := it.settings.estimate) and paper.price and not paper.tokens for it in plan.variants):
        notes.append("A price gives a cost only with a token budget: add --tokens.")
    result = {"variants": [it.model_dump(mode="json") for it in rows], "notes": notes}
    name = f"{plan.name}-{rows[0].chips}-{rows[0].chip}" if len(rows) == 1 else plan.name
    return _report(result, name, options, lambda: print_estimates(rows, notes))


def _estimate_table(file: Path, options: Options) -> None:
    """A row that is wrong costs no other its estimate."""
    try:
        table = read_rows(read_text(file))
    except EstimateError as error:
        raise InputError(f"{file}: {error}.") from None
    paper = OnPaper.model_construct(tokens=options["tokens"], price=options["price"])
    rows, result, problems = [], [], []
    for row in table:
        if isinstance(row, BadRow):
            problems.append(f"{file}: {row.error}.")
            result.append({"id": row.id, "step_time_s": None, "memory_gib": None, "error": row.error})
        else:
            rows.append(Estimated.of(row.id, {}, cost_model.estimate(row.training), paper))
            result.append({"id": row.id, **rows[-1].model_dump(mode="json", exclude={"name", "settings"})})
    if rows or options["as_json"]:
        _report(result, file.stem, options, lambda: print_estimates(rows, first_header="id"))
    if more := len(problems[_MOST_PROBLEMS:]):
        problems[_MOST_PROBLEMS:] = [f"{file}: and {counted(more, 'more row')}."]
    if problems:
        raise InputError(*problems)


def _search(recipe: str | None, request: Request, plan: Plan, options: Options) -> None:
    if len(plan.variants) > _MOST_SEARCHES:
        raise InputError(f"--search takes up to {_MOST_SEARCHES} variants. Narrow the matrix with --set.")

    def ranked(variant: Variant) -> list[Estimate]:
        say(f"Searching the layouts of {variant.name}")
        return best_layouts(variant, options["top"] or 5)

    rankings = _for_each(plan.variants, ranked)
    rows = [
        [_row(layout_name(it.training), variant, it) for it in best]
        for variant, best in zip(plan.variants, rankings, strict=True)
    ]
    file = Path(options["output"]) if options["output"] else _unused_file(plan.name, options)
    source = recipe and _as_base(recipe, file)
    _write(file, recipe_text(layouts_recipe(source, request, plan.variants[0], rankings[0])))
    variants = [
        {"name": variant.name, "layouts": [it.model_dump(mode="json") for it in ranking]}
        for variant, ranking in zip(plan.variants, rows, strict=True)
    ]

    def print_text() -> None:
        for variant, ranking in zip(plan.variants, rows, strict=True):
            print_ranking(variant.name, ranking)

    _report({"variants": variants, "recipe": str(file)}, f"{plan.name}-layouts", options, print_text)
    if tight := [it.name for it in rows[0] if it.memory_gib > USABLE_MEMORY * it.memory_capacity_gib]:
        say(f"Warning: {', '.join(tight)} would leave little memory, and may not fit. `check --compile` can tell.")
    which = f" for {plan.variants[0].name} (--set picks another variant)" if len(plan.variants) > 1 else ""
    how = f"slicebench run {file}" if measured_by(plan.variants[0]) else "give each to your trainer in its own terms"
    say(f"Wrote {file}{which}. Only a measurement can rank layouts whose ranges overlap: {how}")


def _for_each(variants: Sequence[Variant], function: Callable[[Variant], T]) -> list[T]:
    results, problems = [], dict[str, str]()
    for variant in variants:
        try:
            results.append(function(variant))
        except EstimateError as error:
            problems.setdefault(str(error), f"{variant.name}: {error}.")
    if problems:
        raise InputError(*list(problems.values())[:_MOST_PROBLEMS])
    return results


def _row(name: str, variant: Variant, result: Estimate) -> Estimated:
    return Estimated.of(name, variant.axes, result, variant.settings.estimate or OnPaper())


def _report(result: object, name: str, options: Options, print_text: Callable[[], None]) -> None:
    if options["output_dir"]:
        file = Path(options["output_dir"], f"{slug(name)[:200] or 'estimate'}.json")
        _write(file, json.dumps(result, indent=2) + "\n")
        say(f"Wrote {file}")
    if options["as_json"]:
        print_json(result)
    else:
        print_text()


def _unused_file(name: str, options: Options) -> Path:
    stem = f"{slug(name)[:200].replace('-', '_')}_layouts"
    files = (Path(options["output_dir"] or "", f"{stem}{f'_{n}' if n > 1 else ''}.yaml") for n in itertools.count(1))
    return next(file for file in files if not file.exists())


def _as_base(recipe: str, extending: Path) -> str:
    """What `extends` must say in the file `extending`."""
    path = find_recipe(recipe, Path()).resolve()
    if path == extending.resolve():
        raise InputError(f"--output {extending} is the recipe itself. Choose another file.")
    return path.stem if path in bundled_recipes().values() else os.path.relpath(path, extending.resolve().parent)


def _write(file: Path, text: str) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error.strerror}.") from None
