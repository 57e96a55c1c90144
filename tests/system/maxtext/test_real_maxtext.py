import json
import random
import sys
from pathlib import Path

import pytest

from benchmarks.catalogue import built_in_models
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from benchmarks.trainers.maxtext.args import arguments
from benchmarks.trainers.maxtext.trainer import MaxText
from runner.hardware.accelerators import find_accelerator
from tests.conftest import ROOT
from tests.support.manifests import home_of, trainer_argv

AWKWARD = [
    *("a b", " padded ", "", "it's", 'say "hi"', "a;b", "$HOME", "$(echo x)", "${steps}", "\\${x}", "a\\b", "${", "#x"),
    *("1", "1.10", "1e-4", "0x1f", "010", "1_000", "1:30", "true", "No", "off", "null", "~", ".inf", "2026-01-01"),
    *("[a, b]", "{a: b}", "a: b", "a:", "*", "&a", "!a", "- a", "a=b", "=", "two\nlines", "é😀\u2028\x85\x7f", "a@b/*"),
    *(0, -1, 2**40, 1e-5, 1e22, 4.0, True, False, [], ["data", "fsdp"], [["a b", ["1", 1, None]]], {"a": {"1": "no"}}),
]


@pytest.fixture
def parse(maxtext_python, offline, tmp_path):
    def parse(cases):
        answers = tmp_path / "answers.json"
        offline(maxtext_python, Path(__file__).with_name("parse_configs.py"), answers, stdin=json.dumps(cases))
        return json.loads(answers.read_text())

    return parse


def test_its_parser_reads_back_every_value(parse):
    pick = random.Random(0)
    noise = ["".join(pick.choices("ab1e.:-+_=@*/ \\${}'\"#,[", k=pick.randint(1, 6))) for _ in range(1500)]
    values = [*AWKWARD, AWKWARD, *noise]
    answers = parse(
        {index: (["base.yml", *arguments({"steps": 1, "key": it})], None) for index, it in enumerate(values)}
    )
    read_back = [answer.get("values", {"key": answer})["key"] for answer in answers.values()]
    assert [(it, read) for it, read in zip(values, read_back, strict=True) if repr(it) != repr(read)] == []


def is_warned_of(model):
    [variant] = make_plan(Request([Layer({"model": model.name, **home_of(model)}, "test")])).variants
    return bool(MaxText().check_params(variant).problems)


def test_it_accepts_every_config_that_is_not_broken_or_for_an_older_version(cli, parse):
    def case(jobset, accelerator, slices):
        on_paper = [f"compile_topology={accelerator}", f"compile_topology_num_slices={slices}", "log_config=false"]
        argv = trainer_argv(jobset)
        return argv[argv.index("-m") + 2 :], [*on_paper, "skip_jax_distributed_system=true"]

    cases, models = {}, built_in_models()
    for model in models.values():
        home = {**home_of(model), "params": dict.fromkeys(model.needs, "gs://bucket/data*")}
        for framework in ("mcjax", "pathways"):
            recipe = cli.recipe(model=model.name, framework=framework, output_dir="gs://bucket/runs", **home)
            [jobset] = cli.json("run", recipe, "--dry-run")["items"]
            topology = home["accelerator"]
            if model.tuned_for == "tpu-7x":
                topology = f"tpu7x-{find_accelerator(topology).devices}"
            cases[f"{model.name} {framework}"] = case(jobset, topology, home["slices"])
    for recipe, accelerator, slices in (("llama3_1_70b_ironwood", "tpu7x-128", 1), ("llama2_7b_h100", "a3", 2)):
        cases[recipe] = case(cli.json("run", recipe, "--dry-run")["items"][0], accelerator, slices)

    refused = {name: answer["error"] for name, answer in parse(cases).items() if "error" in answer}
    broken = {name for name, model in models.items() if model.broken}
    for_older_maxtext = {name for name, model in models.items() if is_warned_of(model)}
    assert len(for_older_maxtext - broken) == 9
    assert len(models) == 89
    assert broken == {"custom_moe_700b", "deepseek3_671b_v5p_1024"}
    expected = broken | for_older_maxtext
    assert {name: error for name, error in refused.items() if name.split()[0] not in expected} == {}
    assert len(refused) == 2 * len(expected)


@pytest.mark.parametrize("accelerator", ["cpu-1x1", "cpu-2x1"])
def test_it_trains_a_tiny_model(maxtext_python, offline, tmp_path, accelerator):
    settings = {"python": maxtext_python, "accelerator": accelerator, "output_dir": tmp_path / "out"}
    if with_files := accelerator == "cpu-1x1":
        settings["maxtext"] = "{hlo_dump: true, profile: {first_step: 3, steps: 1}}"
    options = (f"--set={key}={value}" for key, value in settings.items())
    result = json.loads(offline(sys.executable, ROOT / "slicebench.py", "run", "maxtext_tiny", *options, "--json"))

    [trial] = result["variants"][0]["trials"]
    assert (trial["state"], trial["steps"]) == ("succeeded", 8)
    assert trial["step_time_s"] > 0
    assert any((tmp_path / "out").glob("*/*/hlo/*jit_train_step*")) == with_files
    assert any((tmp_path / "out").rglob("*.xplane.pb")) == with_files
