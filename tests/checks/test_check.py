"""`check` and `run --check`, with the real XLA. Those that need libtpu are in tests/system/libtpu."""

import pytest

from benchmarks.catalogue import built_in_models
from benchmarks.checks.flags import Answer
from benchmarks.checks.static import static_findings
from benchmarks.checks.which_compiler import Choice, Chooser
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.planning.trials import Trial
from benchmarks.runs.start import new_record
from benchmarks.spec.layers import Layer
from benchmarks.store.records import Summary
from benchmarks.store.runs import Store
from xla_flags.compilers import Result

ON_A_CLUSTER = {"command": ["train"], "accelerator": "v6e-8", "image": "a/b:1", "cluster": {"context": "c"}}


@pytest.fixture(autouse=True)
def _one_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "compilers"))


def plan_of(**recipe):
    return make_plan(Request([Layer(recipe, "test")]))


def messages(variant, severity):
    return "\n".join(it["message"] for it in variant["findings"] if it["severity"] == severity)


def refused_recipe(cli, **keys):
    return cli.fake_recipe(bundles={"mine": ["--xla_nope=1"]}, xla_flags={"bundles": ["mine"]}, **keys)


def test_a_refusal_names_the_bundle_and_its_fix_passes(cli):
    recipe = refused_recipe(cli)
    [variant] = cli.json("check", recipe, status=1)["variants"]
    assert not variant["ok"]
    assert [it["flags"] for it in variant["findings"]] == [["--xla_nope=1"]]
    assert "set by bundle mine (recipe.yaml:" in messages(variant, "error")
    assert variant["compiler"].startswith("jaxlib 0.")
    assert "1 of 1 variant ok" in cli("check", recipe, *variant["fix"]).stdout


def test_a_flag_from_the_command_line_is_to_be_left_out_since_no_removal_reaches_it(cli):
    [variant] = cli.json("check", "builtin", "--add-xla-flag=--xla_nope=1", status=1)["variants"]
    assert variant["fix"] == []
    assert "leave --xla_nope=1 out of --add-xla-flag" in messages(variant, "error")


def test_run_check_stops_before_any_trial(cli):
    assert "--xla_nope=1" in cli("run", refused_recipe(cli), "--check", status=1).stderr
    assert Store().run_ids() == []


def test_a_compiler_that_may_not_be_the_images_fails_the_check_but_not_the_run(cli):
    recipe = refused_recipe(cli, image="a/b:1")
    assert "may not be the image's compiler" in cli("check", recipe, status=1).stdout
    assert "Warning: Refused by jaxlib" in cli("run", recipe, "--check", "--dry-run").stderr


def test_what_cannot_be_checked_does_not_pass(cli):
    recipe = cli.fake_recipe(accelerator="trn2.48xlarge", neuron_cc_flags={"add": ["-O1"]})
    [variant] = cli.json("check", recipe, "--compile", status=1)["variants"]
    assert "Not checked" in messages(variant, "error")
    assert "The model was not compiled" in messages(variant, "error")


def test_static_errors_are_each_variants_own(cli):
    matrix = {"params.ici_fsdp_parallelism": [7, -1]}
    recipe = cli.recipe(trainer="maxtext", accelerator="h100-80gb-8", matrix=matrix)
    bad, good = cli.json("check", recipe, status=1)["variants"]
    assert (bad["ok"], bad["compiler"], good["ok"]) == (False, None, True)
    assert "ici_fsdp_parallelism" in messages(bad, "error")
    assert "ici_fsdp_parallelism" in cli.refusal("run", recipe, "--dry-run")


def test_a_model_that_is_far_too_large_fails(cli):
    matrix = {"params.model_name": ["llama3-405b", "llama2-7b"]}
    recipe = cli.recipe(trainer="maxtext", accelerator="h100-80gb-8", matrix=matrix)
    large, small = cli.json("check", recipe, status=1)["variants"]
    assert "does not fit" in messages(large, "error")
    assert small["ok"]
    assert "may not fit" not in messages(small, "warning")


def test_a_bundle_for_another_platform_is_warned_of():
    own = {"mine": {"flags": ["--xla_embed_ir_in_executable=true"], "platforms": ["gpu"]}}
    [finding] = static_findings(plan_of(bundles=own, xla_flags={"bundles": ["mine"]}).variants[0])
    assert (finding.severity, finding.flags) == ("warning", ("--xla_embed_ir_in_executable=true",))
    assert "is for gpu, not cpu" in finding.message


def test_the_known_refusal_is_found_in_49_catalogue_models_unless_libtpu_is_old():
    def warned(model, **keys):
        slices = {"tpu-v5e": "v5litepod-256", "tpu-v5p": "v5p-128", "tpu-v6e": "v6e-256"}
        accelerator = model.accelerator or slices[model.tuned_for]
        findings = static_findings(plan_of(model=model.name, accelerator=accelerator, **keys).variants[0])
        return any("0.0.53.3 and 0.0.55 refuse" in it.message for it in findings if it.severity == "warning")

    refused = [model for model in built_in_models().values() if model.tuned_for and warned(model)]
    assert len(refused) == 49
    assert not warned(refused[0], libtpu="0.0.42.1")
    assert not warned(refused[0], xla_flags={"add": ["--noxla_tpu_enable_async_collective_fusion"]})


def store_a_trial(run_id, versions, **keys):
    plan, store = plan_of(**ON_A_CLUSTER | keys), Store()
    run, variant = store.create(new_record(plan, run_id, store)), plan.variants[0]
    run.trial(Trial(variant, 1).id).record(Summary(variant=variant.name, round=1, state="failed", versions=versions))


def test_libtpu_is_the_options_else_the_recipes_else_the_one_that_the_image_last_logged():
    def chosen(option=None, **keys):
        choice = Chooser(option, None).choice(plan_of(**ON_A_CLUSTER | keys).variants[0])
        return choice.libtpu, choice.doubt is None

    assert chosen() == (None, False)
    store_a_trial("older", {"libtpu": "0.0.40"})
    store_a_trial("newer", {"libtpu": "0.0.46"})
    store_a_trial("installed-its-own", {"libtpu": "0.0.55"}, libtpu="0.0.55")
    store_a_trial("other-image", {"libtpu": "0.0.41"}, image="a/b:latest")
    assert chosen() == ("0.0.46", True)
    assert chosen(image="a/b:latest") == ("0.0.41", False)
    assert chosen(role_env={"trainer": {"TPU_LIBRARY_PATH": "/own.so"}}) == (None, False)
    assert chosen(image="a/b:2") == (None, False)
    assert chosen(libtpu="0.0.50") == ("0.0.50", True)
    assert chosen("0.0.51") == ("0.0.51", True)
    assert chosen("0.0.51", libtpu="0.0.50") == ("0.0.51", False)
    assert chosen("0.0.51", framework="pathways") == ("0.0.51", False)


def test_the_latest_runs_go_by_time_and_a_tag_with_no_digit_may_have_moved(monkeypatch):
    monkeypatch.setattr("benchmarks.checks.which_compiler._MOST_RUNS", 2)
    for number, run_id in enumerate(("a", "b", "r-20260101-000000", "c", "r-20260102-000000")):
        store_a_trial(run_id, {"libtpu": f"0.0.{number}"}, image="host:5000/b:prod")
        choice = Chooser(None, None).choice(plan_of(**ON_A_CLUSTER | {"image": "host:5000/b:prod"}).variants[0])
        assert (choice.libtpu, "may have moved" in choice.doubt) == (f"0.0.{number}", True)


def test_run_check_warns_of_known_refusals_unless_the_images_compiler_answered(cli, monkeypatch):
    doubtful = Answer(Result("libtpu", "compiled"), Choice(None, "a guess", "It is not known"), (), (), blocks=False)
    monkeypatch.setattr("benchmarks.checks.flags.CompilerChecks.answer", lambda *_: doubtful)
    run = ("run", cli.recipe(model="llama3_1_8b_8192", accelerator="v6e-256", image="a/b:1"), "--dry-run")
    assert "refuse" in cli(*run).stderr
    assert sorted(cli(*run, "--check").stderr.splitlines()) == sorted(cli(*run).stderr.splitlines())


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({}, ["--libtpu=0.0.46"], "--set libtpu=VERSION"),
        ({}, ["--on-cluster"], "names none"),
        ({"matrix": {"image": ["a:1", "b:2"]}}, [], "differ only in `image`"),
        ({"accelerator": "v6e-8", "libtpu": "0.0.46", "env": {"TPU_LIBRARY_PATH": "/own.so"}}, [], "Leave one out"),
    ],
)
def test_what_would_have_no_effect_is_refused(cli, keys, options, words):
    assert words in cli.refusal("run", cli.fake_recipe(**keys), *options)
    assert Store().run_ids() == []


def test_a_libtpu_that_means_nothing_is_bad_input(cli):
    assert "is no libtpu" in cli.refusal("check", "llama_pw_vs_mcjax", "--libtpu", "newest")


def test_who_set_a_flag_is_known_but_not_stored():
    [variant] = plan_of(model="llama3_1_8b_8192", accelerator="v6e-256").variants
    assert {edit.set_by for edit in variant.edits} == {"model"}
    assert set(variant.flags.set_by.values()) == {("model",)}
    assert "set_by" not in variant.model_dump_json()
