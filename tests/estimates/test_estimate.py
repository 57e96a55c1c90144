"""`estimate`, and what it feeds."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.cost_model.sketch import CHOSEN_FIELDS
from benchmarks.estimates.run_cost import expected_cost
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.reports.terminal import print_result
from benchmarks.runs.result import RunResult, VariantResult
from benchmarks.spec.keys.estimates import Split
from benchmarks.spec.layers import Layer
from benchmarks.store.records import Summary
from benchmarks.verdicts.compare import VariantTrials
from tests.conftest import ROOT

PUBLISHED = ROOT / "bench/published_runs.csv"
EXAMPLE = shlex.split(
    "--model_name mt-nlg-530b --total_num_tokens 270e9 --gpu_name a100-sxm-40gb --activation_recomputation 2 "
    "--tp_size 8 --pp_size 35 --ds_zero 3 --flops_efficiency 1 --hbm_memory_efficiency 1 --global_batch_size 1920 "
    "--output_dir DIR --total_num_gpus 2240"
)
SMALL_MAXTEXT = {"trainer": "maxtext", "accelerator": "v6e-8", "params": {"per_device_batch_size": 2}}


def test_mt_nlg_is_within_15_percent_of_its_measurements(cli):
    rows = cli.json("estimate", "mt_nlg_530b_ideal", "--price", "2")["variants"]
    assert [it["chips"] for it in rows] == [2240, 2800, 3360]
    assert [it["step_time_s"] for it in rows] == pytest.approx([60.1, 50.2, 44.4], rel=0.15)
    first = rows[0]
    assert round(first["parameters"] / 1e9, 1) == 529.5
    assert sum(first["step_time_parts_s"].values()) == pytest.approx(first["step_time_s"])
    assert first["budget"]["cost"] == pytest.approx(2 * 2240 * 68665 * first["step_time_s"] / 3600)
    assert first["ideal_budget"]["days"] < first["budget"]["days"]


def test_llm_analysis_example_runs_as_written(cli):
    printed = cli("estimate", *EXAMPLE).stdout
    assert "529.5B" in printed
    assert "2 is read as full recomputation" in printed
    [saved] = json.loads(Path("DIR/mt-nlg-530b-2240-a100-40.json").read_text())["variants"]
    assert saved["own_step_time_s"] == saved["ideal_step_time_s"] < saved["step_time_s"]
    assert saved["step_time_s"] == pytest.approx(60.1, rel=0.15)


def test_batch_options_multiply_out(cli):
    options = "--model_name llama2-7b --gpu_name v5p --tp_size 2 --dp_size 4 --batch_size_per_gpu 3"
    [row] = cli.json("estimate", *options.split(), "--gradient_accumulation_steps", 5)["variants"]
    assert (row["chip"], row["chips"], row["global_batch"], row["layout"]["microbatch"]) == ("tpu-v5p", 8, 60, 3)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([*EXAMPLE, "--pp_size", "28"], "105 layers cannot be split by pipeline = 28"),
        ([*EXAMPLE, "--gpu_name", "z80"], "unknown chip 'z80'"),
        ([*EXAMPLE, "--model_name", "bert"], "'bert' is not modelled"),
        ([*EXAMPLE, "--activation_recomputation", "3"], "is not modelled"),
        ([*EXAMPLE, "--gradient_accumulation_steps", "7"], "7 accumulation steps"),
        ([*EXAMPLE, "--total_num_tokens", "nan"], "estimate.tokens"),
        (["builtin"], "no peak rates for cpu-1x1"),
        (["llama_pw_vs_mcjax", "--tp_size", "2"], "estimate.layout needs estimate.architecture"),
        (["builtin", "--set=accelerator=v6e-8", "--set=estimate.architecture.layers=2"], "lacks hidden, heads"),
        (["--csv", "absent.csv"], "Cannot read absent.csv"),
        ([], "Give a recipe"),
    ],
)
def test_bad_input_names_its_cause(cli, args, words):
    assert words in cli.refusal("estimate", *args)


def test_a_table_may_be_utf_16(cli):
    Path("runs.csv").write_text(PUBLISHED.read_text(), encoding="utf-16")
    rows = cli.json("estimate", "--csv", "runs.csv")
    assert len(rows) == 37
    assert all(it["id"] and it["step_time_s"] > 0 and it["memory_gib"] > 0 for it in rows)
    assert rows[-1]["id"] in cli("estimate", "--csv", "runs.csv").stdout


def test_a_wrong_row_costs_no_other_its_estimate(cli):
    Path("runs.csv").write_text("id,model,chip,chips,tp\nwrong,llama2-7b,h100,8,3\nright,llama2-7b,h100,8,2\n")
    wrong, right = cli.json("estimate", "--csv", "runs.csv", status=2)
    assert (wrong["id"], wrong["step_time_s"], wrong["memory_gib"]) == ("wrong", None, None) and "tp" in wrong["error"]
    assert right["step_time_s"] > 0 and right["causal_mfu"] < right["mfu"]


def test_an_architecture_stands_for_maxtexts_model_name_and_no_more(cli):
    recipe = cli.recipe(model="llama3_1_8b_8192", accelerator="v6e-256")
    unknown = ("--set", "params.model_name=mine", "--set", "estimate.architecture=llama3.1-8b")
    assert cli.json("estimate", recipe, *unknown) == cli.json("estimate", recipe)


def test_a_search_makes_no_maxtext_recipe_of_another_trainers(cli):
    recipe = cli.recipe(command=["train"], accelerator="h100-80gb-8", estimate={"architecture": "llama2-7b"})
    assert "in its own terms" in cli("estimate", recipe, "--search", "--output", "best.yaml").stderr
    assert "maxtext" not in Path("best.yaml").read_text()


def test_a_recipe_can_give_each_layout_field_that_would_be_chosen():
    assert tuple(Split.model_fields) == CHOSEN_FIELDS


def test_the_table_joins_all_choices_in_one_note(cli):
    printed = cli("estimate", "--model_name", "llama2-7b", "--gpu_name", "h100", "--total_num_gpus", 8).stdout
    assert "Note: not given, so chosen: global_batch 8, seq_len 2048, precision bf16" in printed


def test_estimate_keys_are_axes(cli):
    paper = {"architecture": {"like": "llama2-7b", "layers": 8}, "global_batch": 16}
    recipe = cli.recipe(accelerator="h100-80gb-8", estimate=paper, matrix={"estimate.layout.tensor": [1, 4]})
    assert [it["layout"]["tensor"] for it in cli.json("estimate", recipe)["variants"]] == [1, 4]


@pytest.mark.parametrize(
    "keys",
    [
        SMALL_MAXTEXT,
        {**SMALL_MAXTEXT, "matrix": {"size": {"two": {"slices": 2}, "one": {}}, "exclude": [{"size": "one"}]}},
        {"accelerator": "v6e-8", "slices": 2, "params": {"width": 1024, "heads": 8}, "mesh": {"data": -1}},
        {"accelerator": "h100-80gb-8", "slices": 2, "estimate": {"architecture": "llama2-7b"}},
        {"accelerator": "h100-80gb-1", "slices": 8, "estimate": {"architecture": "llama2-7b"}},
        {"accelerator": "h100-80gb-4", "slices": 3, "estimate": {"architecture": "llama2-7b"}},
        {"accelerator": "v5p-8", "estimate": {"architecture": {"like": "gpt3-175b", "layers": 2}}},
    ],
)
def test_a_searched_recipe_dry_runs_and_has_the_layouts_that_were_ranked(cli, keys):
    found = cli.json("estimate", cli.recipe(**keys), "--search", "--top", 3, "--output", "out/best.yaml")
    ranked = found["variants"][0]["layouts"]
    assert len(cli.json("run", found["recipe"], "--dry-run", "--set", "repeats=1")["items"]) == len(ranked) == 3
    again = cli.json("estimate", found["recipe"])["variants"]
    assert [it["layout"]["tensor"] for it in again] == [it["layout"]["tensor"] for it in ranked]
    assert [it["step_time_s"] for it in again] == pytest.approx([it["step_time_s"] for it in ranked])
    assert all(it["fits"] for it in again)


def test_tensor_parallelism_is_slower_across_small_hosts_than_within_one(cli):
    paper = {"architecture": "llama2-7b", "layout": {"tensor": 8}, "remat": "full"}
    hosts = {"one": {"accelerator": "h100-80gb-8"}, "eight": {"accelerator": "h100-80gb-1", "slices": 8}}
    one, eight = cli.json("estimate", cli.recipe(estimate=paper, matrix={"hosts": hosts}))["variants"]
    assert eight["step_time_s"] > 1.5 * one["step_time_s"]


def test_where_maxtext_does_not_run_a_searched_recipe_stays_on_paper(cli):
    options = ("--model_name", "llama2-7b", "--gpu_name", "trn2", "--total_num_gpus", 16, "--search", "--top", 2)
    found = cli.json("estimate", *options)
    again = cli.json("estimate", found["recipe"])["variants"]
    assert [it["layout"] for it in again] == [it["layout"] for it in found["variants"][0]["layouts"]]
    assert "nothing to run" in cli.refusal("run", found["recipe"])


def test_search_overwrites_nothing_unasked(cli):
    recipe = cli.recipe(accelerator="v6e-4")
    files = [cli.json("estimate", recipe, "--search")["recipe"] for _ in range(2)]
    assert files == ["recipe_layouts.yaml", "recipe_layouts_2.yaml"]
    assert "is the recipe itself" in cli.refusal("estimate", recipe, "--search", "--output", recipe)


def test_a_recipe_on_paper_trains_nothing(cli):
    assert "nothing to run" in cli.refusal("run", "mt_nlg_530b_ideal")
    assert cli.json("run", "mt_nlg_530b_ideal", "--dry-run")["items"] == []


def test_a_dry_run_estimates_its_cost_with_no_library_that_is_slow_to_import():
    code = (
        "import logging, sys, benchmarks; logging.basicConfig(level='INFO'); benchmarks.dry_run('llama_pw_vs_mcjax'); "
        "print({'numpy', 'scipy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], text=True, capture_output=True, check=True)
    assert "chip-hours, by the estimated steps" in done.stderr
    assert done.stdout == "set()\n"


def test_costs_and_results_carry_the_estimate(cli, capsys):
    [row] = cli.json("estimate", cli.recipe(**SMALL_MAXTEXT))["variants"]
    plan = make_plan(Request([Layer({**SMALL_MAXTEXT, "steps": 90_000, "repeats": 2}, "test")]))
    assert f"Expected: {400 * row['step_time_s']:,.0f} chip-hours" in expected_cost(plan)
    assert expected_cost(make_plan(Request([]))) is None

    trial = Summary(variant="recipe", round=1, state="succeeded", step_time_s=1.25 * row["step_time_s"])
    variant = VariantResult.of(VariantTrials(plan.variants[0], [trial]), None)
    assert (variant.expected_step_time_s, variant.ideal_step_time_s) == (row["step_time_s"], row["ideal_step_time_s"])
    print_result(RunResult(run="r", recipe="r", created=0, state="finished", ok=True, variants=[variant]), False)
    assert " 1.25 " in capsys.readouterr().out.partition("/expected")[2]


def test_a_search_ranks_no_layout_twice(cli):
    cli("estimate", "llama3_1_70b_ironwood", "--search", "--output", "best.yaml")
    assert "have the same settings" not in cli("run", "best.yaml", "--dry-run", "--json").stderr
