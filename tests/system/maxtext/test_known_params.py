"""Real MaxText refuses what `check` refuses, and takes what `check` takes."""

import json
from pathlib import Path

import pytest

from benchmarks.checks.doomed import refused_params
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer, recipe_layers
from benchmarks.trainers.maxtext import known_params
from benchmarks.trainers.maxtext.args import arguments
from benchmarks.trainers.maxtext.known_params.rules import LATE_CHOICES, rules, rules_of_other_versions
from benchmarks.trainers.maxtext.known_params.values import refusal_of
from benchmarks.trainers.maxtext.options import BASE_CONFIG

HERE = Path(__file__).parent
VALUES = [
    *(-2, -1, 0, 1, 2, 0.5, 1.5, 4.0, True, "", "word", "None", "3", "-1", "0.5", "1e-4", "False", "yes", "1,2.5"),
    *([], [1, "2"], ["a"], "['a', 'b']", {"a": 1}),
]


@pytest.fixture
def ask(maxtext_python, offline, tmp_path):
    def ask(script, cases):
        offline(maxtext_python, HERE / script, tmp_path / "answers.json", stdin=json.dumps(cases))
        return json.loads((tmp_path / "answers.json").read_text())

    return ask


def test_the_tables_are_maxtexts(maxtext_python, offline, tmp_path):
    """To renew the tables, run that script on their own folder."""
    offline(maxtext_python, HERE / "write_param_tables.py", tmp_path)
    for name in ("params.toml", "set_by_models.json"):
        assert (tmp_path / name).read_text() == Path(known_params.__file__).with_name(name).read_text()


def test_every_param_takes_the_same_values_as_in_maxtext(ask):
    cases = []
    for name, rule in rules().items():
        if name not in (*LATE_CHOICES, "mu_dtype"):  # The next test has these.
            choices = [*rule.choices, *(str(choice).swapcase() for choice in rule.choices)]
            cases += [(name, value) for value in (*VALUES, *choices)]
            cases.append((f"{name}x", 1))
    for name, others in rules_of_other_versions().items():
        if name not in LATE_CHOICES:
            cases += [(name, value) for other in others for value in other.choices or [1]]
    ours = {arguments({name: value})[0]: bool(refusal_of(name, value, None)) for name, value in cases}

    refused = set(ask("judge_params.py", list(ours)))
    assert len(refused) > 10_000
    assert len(ours) - len(refused) > 5_000
    assert [argument for argument in ours if ours[argument] != (argument in refused)] == []


def test_what_maxtext_refuses_after_its_types_is_refused_too(ask):
    kernels = ("autoselected", "dot_product", "paged", "dot-product", "Flash", "none")  # The others need other chips.
    policies = (*LATE_CHOICES["remat_policy"], "none", "fulll", "Full", "minimal_offload")
    small_llama = {"model_name": "llama2-7b", "override_model_config": True}
    recipes = [
        *({"params": {"attention": kernel}} for kernel in kernels),
        *({"params": {"remat_policy": policy}} for policy in policies),
        *({"params": {"mu_dtype": dtype}} for dtype in ("bfloat16", "float8_e5m2", "f4", "bf16", "none")),
        *({"params": {"context_parallel_strategy": strategy}} for strategy in ("All_Gather", "allgather")),
        *({"params": {name: "word"}} for name in ("context_sharding", "ulysses_context_sharding")),
        *({"params": {"elastic_backup_kind": kind}} for kind in ("checkpoint", "word")),
        {"params": small_llama},
        {"params": small_llama | {"override_model_config": False}},
        {"params": {"sa_q_layout": "unused"}},
        {"env": {"M_DROPOUT_RATE": "0.5", "M_DROPOUT_RAT": "2"}},
        {"env": {"M_DROPOUT_RATE": "2"}},
        {"env": {"M_DROPOUT_RATE": "0.5"}, "params": {"dropout_rate": 0.5}},
    ]
    plans = [make_plan(Request([*recipe_layers("maxtext_tiny"), Layer(recipe, "test")])) for recipe in recipes]
    cases = []
    for plan in plans:
        settings = plan.variants[0].settings
        cases.append([[BASE_CONFIG, "run_name=tiny", "log_config=false", *arguments(settings.params)], settings.env])

    errors = ask("build_models.py", cases)
    assert sum(map(bool, errors)) == 15
    both = zip(recipes, plans, errors, strict=True)
    assert [(recipe, error) for recipe, plan, error in both if bool(refused_params(plan)) != bool(error)] == []
