"""The `estimate` command."""

from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.cli.arguments import recipe_argument
from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.estimate_tables import print_estimates, print_ranking
from benchmarks.cli.llm_analysis import LlmAnalysisOptions, translate
from benchmarks.cli.option_classes import option_layer
from benchmarks.cli.options import PATH, SetOption, json_option
from benchmarks.cli.progress import Terminal
from benchmarks.cost_model import EstimateError
from benchmarks.errors import InputError
from benchmarks.estimates.csv_table import EstimatedTable, estimate_table
from benchmarks.estimates.output_files import save_json
from benchmarks.estimates.recipe_search import DEFAULT_TOP, SearchResult, search_recipe
from benchmarks.estimates.recipes import estimate_recipe
from benchmarks.estimates.record import EstimateResult
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer, recipe_layers, set_layer, site_layers


@click.command(cls=Command)
@recipe_argument(required=False)
@SetOption.as_keywords
@click.option("--tokens", type=click.FloatRange(0, 1e30, min_open=True), metavar="N", help="A token budget: 270e9.")
@click.option("--price", type=click.FloatRange(0, 1e12), metavar="N", help="The price of one chip-hour.")
@click.option("--search", is_flag=True, help="Rank the layouts that fit, and write the best as a recipe.")
@click.option("--top", type=click.IntRange(1), metavar="N", help=f"How many layouts to keep.  [default: {DEFAULT_TOP}]")
@click.option("--output", type=PATH, metavar="FILE", help="Where --search writes.  [default: NAME_layouts.yaml]")
@click.option("--csv", type=PATH, metavar="FILE", help="Estimate each row of a table, instead of a recipe.")
@click.option("--output_dir", "--output-dir", type=PATH, metavar="DIR", help="Also save the result there, as JSON.")
@json_option
@LlmAnalysisOptions.taken
def estimate(
    recipe: str | None,
    assignments: Sequence[str],
    tokens: float | None,
    price: float | None,
    search: bool,
    top: int | None,
    output: str | None,
    csv: str | None,
    output_dir: str | None,
    as_json: bool,
    options: LlmAnalysisOptions,
) -> None:
    """Estimate step time, memory and cost on paper, from a recipe, a table, or llm-analysis' options.

    \b
    Examples:
      slicebench estimate mt_nlg_530b_ideal --price 2.5
      slicebench estimate llama_pw_vs_mcjax --search
      slicebench estimate --model_name llama3-70b --gpu_name h100 --total_num_gpus 64 --tokens 1e12
    """
    if (top or output) and not search:
        raise click.UsageError("--top and --output are for --search. Add that, or leave them out.")
    if csv and (recipe or search or assignments or options.any_given):
        raise click.UsageError("--csv takes every setting from the table. Leave out the recipe and the others.")
    if not (csv or recipe or assignments or (options.model_name and options.gpu_name)):
        raise click.UsageError("Give a recipe, or --csv FILE, or --model_name with --gpu_name.")

    try:
        if csv:
            _show_table(estimate_table(Path(csv), tokens, price), output_dir, as_json)
            return
        overrides, notes = translate(options)
        overrides += _budget_layers(tokens, price)
        overrides += [set_layer(assignment) for assignment in assignments]
        request = Request(_base_layers(recipe, options.model_name), overrides)
        if search:
            file = Path(output) if output else None
            folder = Path(output_dir or "")
            found = search_recipe(request, Terminal(), recipe=recipe, top=top or DEFAULT_TOP, file=file, folder=folder)
            _show_search(found, output_dir, as_json)
        else:
            _show_estimates(estimate_recipe(request, Terminal(), notes), output_dir, as_json)
    except EstimateError as error:
        raise InputError(*(f"{line}." for line in str(error).splitlines())) from None


def _base_layers(recipe: str | None, model_name: str | None) -> list[Layer]:
    if recipe:
        return [*site_layers(), *recipe_layers(recipe)]
    return [*site_layers(), Layer({"name": model_name or "estimate"}, "--model_name")]


def _budget_layers(tokens: float | None, price: float | None) -> list[Layer]:
    layers = []
    if tokens is not None:
        layers.append(option_layer("--tokens", "estimate.tokens", tokens))
    if price is not None:
        layers.append(option_layer("--price", "estimate.price", price))
    return layers


def _show_estimates(result: EstimateResult, output_dir: str | None, as_json: bool) -> None:
    data = result.model_dump(mode="json")
    name = result.recipe
    if len(result.variants) == 1:
        name += f"-{result.variants[0].chips}-{result.variants[0].chip}"
    _save(data, name, output_dir)
    if as_json:
        print_json(data)
    else:
        print_estimates(result.variants, result.notes)


def _show_table(table: EstimatedTable, output_dir: str | None, as_json: bool) -> None:
    data = table.as_json()
    if table.estimates or as_json:
        _save(data, table.file.stem, output_dir)
    if as_json:
        print_json(data)
    elif table.estimates:
        print_estimates(table.estimates, first_header="id")
    problems = table.problems()
    if problems:
        raise InputError(*problems)


def _show_search(found: SearchResult, output_dir: str | None, as_json: bool) -> None:
    data = found.as_json()
    _save(data, f"{found.name}-layouts", output_dir)
    if as_json:
        print_json(data)
    else:
        for ranking in found.rankings:
            print_ranking(ranking.name, ranking.layouts)

    tight = ", ".join(found.tight_layouts())
    if tight:
        Terminal().warn(f"{tight} would leave little memory, and may not fit. `check --compile` can tell.")
    written = f"Wrote {found.file}"
    if len(found.rankings) > 1:
        written += f" for {found.rankings[0].name} (--set picks another variant)"
    next_step = f"slicebench run {found.file}" if found.is_runnable else "give each to your trainer in its own terms"
    say(f"{written}. Only a measurement can rank layouts whose ranges overlap: {next_step}")


def _save(data: object, name: str, output_dir: str | None) -> None:
    if output_dir:
        say(f"Wrote {save_json(data, name, Path(output_dir))}")
