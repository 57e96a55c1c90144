"""`why RUN`, on stored runs whose trials have made-up profiles and dumps."""

import random
import re
import sys
from pathlib import Path

import pytest

import benchmarks
from benchmarks.explaining.changes import Pair
from benchmarks.explaining.sides import by_part
from benchmarks.profiles.split import Split
from benchmarks.reports import why_section
from benchmarks.store.runs import Store
from tests.support.made_up_dumps import dump_with
from tests.support.made_up_profiles import as_artifact, space, tpu_plane, training_profile
from tests.support.profiled_runs import store_profiled_run
from tests.support.stored_runs import store_run


def kinds_of(explanation):
    return [caveat["kind"] for caveat in explanation["caveats"]]


@pytest.mark.parametrize("part", ["matmul", "other_compute", "collectives", "transfers", "input", "idle"])
def test_each_part_is_named_with_its_interval(cli, part):
    store_profiled_run(cli, {"b": {part: +100}})
    (explanation,) = cli.json("why", "r")["variants"]
    assert (explanation["name"], explanation["baseline"], explanation["part"]) == ("b", "a", part)
    assert (explanation["verdict"], explanation["caveats"]) == ("slower", [])
    assert sum(each["change_s"] for each in explanation["parts"]) == pytest.approx(explanation["change_s"])
    for each in explanation["parts"]:
        low, high = each["ci95"]
        assert low < (100e-6 if each["name"] == part else 0) < high


def test_the_answer_comes_first_and_then_ops_scopes_and_phases(cli):
    store_profiled_run(cli, {"b": {"matmul": -150, "other_compute": -50}}, noise=0)
    text = cli("why", "latest").stdout
    assert text.splitlines()[0] == (
        "A profiled step of b is 0.200 ms (20.0%) shorter than one of a, and matmul holds 0.150 ms of that (75%)."
    )
    rows = [
        "Verdict: b is faster",
        "\nstep ",
        r"fusion \(dot_general\) +matmul.*\n  in mlp",
        "\nmlp ",
        "\nforward ",
        "xprof ",
    ]
    positions = [re.search(row, text).start() for row in rows]
    assert positions == sorted(positions)


def test_equal_sides_name_no_part_and_list_no_movers(cli):
    store_profiled_run(cli, {"b": {}})
    text = cli("why", "r").stdout
    assert text.startswith("No part of the step stands out from the noise between b and a.\n")
    assert "mlp" not in text and cli.json("why", "r")["variants"][0]["part"] is None


def test_a_small_steady_part_does_not_take_the_blame_for_a_large_noisy_one(cli):
    store_profiled_run(cli, {"b": lambda trial: {"idle": 20, "matmul": [40, 300, 90, 200, 60][trial.round - 1]}})
    (explanation,) = cli.json("why", "r")["variants"]
    assert explanation["part"] is None
    assert explanation["answer"].endswith("but no part that could hold that stands out from the noise.")


def test_time_that_only_moves_between_parts_is_no_slower_step(cli):
    store_profiled_run(cli, {"b": {"collectives": -40, "idle": +40}})
    answer = benchmarks.why("r").answer
    assert re.search(r"in collectives \(-\S+ .s\) and idle \(\+.*within the noise", answer)


def test_equal_sides_have_a_part_stand_out_in_at_most_5_of_100_runs():
    chance = random.Random(0)

    def splits():
        return {number: Split({part: chance.gauss(1, 0.05) for part in "abcdef"}, {}, {}) for number in range(3)}

    pairs = [Pair(splits(), splits(), 0.05, is_paired=True) for _ in range(600)]
    assert 10 < sum(any(part.stands_out for part in pair.changes(by_part)) for pair in pairs) <= 40


@pytest.mark.parametrize(("profiled", "timed"), [({}, 1.1), ({"matmul": -100}, 1.1), ({"matmul": 100}, 1)])
def test_profiled_steps_that_disagree_with_the_verdict_are_a_caveat(cli, profiled, timed):
    store_profiled_run(cli, {"b": profiled}, timed_ms={"a": 1, "b": timed})
    (explanation,) = cli.json("why", "r")["variants"]
    assert kinds_of(explanation) == ["profile_disagrees"]
    assert explanation["answer"].endswith("(caveat: profile_disagrees).")


def test_profiled_steps_that_are_unlike_the_timed_ones_are_a_caveat(cli):
    store_profiled_run(cli, {"b": {}}, timed_ms={"a": 0.5, "b": 0.5})
    assert kinds_of(cli.json("why", "r")["variants"][0]) == ["unlike_steps"]


def test_a_longer_step_that_does_more_work_is_a_caveat(cli):
    matrix = {"side": {"a": {"tokens_per_step": 1000}, "b": {"tokens_per_step": 2000}}}
    store_profiled_run(cli, {"b": {"matmul": 500}}, matrix=matrix)
    (explanation,) = cli.json("why", "r")["variants"]
    assert (explanation["verdict"], kinds_of(explanation)) == ("faster", ["unequal_steps"])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (Path.unlink, "is gone"),
        (lambda file: file.write_bytes(file.read_bytes()[:-9]), "not the same file"),
        (lambda file: file.write_bytes(b"\xff" * file.stat().st_size), "damaged"),
    ],
)
def test_a_trial_whose_profile_cannot_be_read_is_left_out_and_named(cli, damage, words):
    store_profiled_run(cli, {"b": {"input": 100}})
    damage(cli.folder / "b-2/host.xplane.pb")
    (explanation,) = cli.json("why", "r")["variants"]
    (caveat,) = explanation["caveats"]
    assert (explanation["part"], caveat["kind"]) == ("input", "missing_profile")
    assert caveat["message"].startswith("Round 2 of b is left out") and words in caveat["message"]


def test_a_run_whose_profiles_are_all_gone_is_refused_and_still_has_its_report(cli):
    store_profiled_run(cli, {"b": {}})
    for file in cli.folder.rglob("*.xplane.pb"):
        file.unlink()
    assert "is gone" in cli.refusal("why", "r")
    assert "No profile of the run r can be read" in benchmarks.report("r").markdown


def test_a_run_without_profiles_says_how_to_get_them(cli):
    store_run(Store(), "r")
    assert "--set profile=true" in cli.refusal("why", "r")
    assert "#### Why" not in benchmarks.report("r").markdown
    assert "There is no run s" in cli.refusal("why", "s")


def test_a_run_of_one_variant_gives_its_split(cli):
    store_profiled_run(cli, {}, noise=0)
    result = cli.json("why", "r")
    assert (result["answer"], result["variants"]) == ("A step of a takes 1.000 ms, and matmul holds 50% of it.", [])


def test_many_variants_come_with_the_largest_change_first_and_one_can_be_chosen(cli):
    store_profiled_run(cli, {name: {"input": 50 * (index + 1)} for index, name in enumerate("bcdefg")})
    assert [each["name"] for each in cli.json("why", "r")["variants"]] == list("gfedcb")
    assert "And 2 more variants" in cli("why", "r").stdout
    chosen = benchmarks.why("r", variant="c")
    assert ([each.name for each in chosen.variants], [side.name for side in chosen.sides]) == (["c"], ["a", "c"])
    assert "has no variant z" in cli.refusal("why", "r", "--variant", "z")


def test_the_report_draws_it_unless_the_profiles_are_too_large(cli, monkeypatch):
    store_profiled_run(cli, {"side=<b>": {"input": 100}}, matrix={"side": {"a": {}, "<b>": {}}})
    report = benchmarks.report("r")
    why = report.html.partition("<h2>Why</h2>")[2].partition("</section>")[0]
    assert "<svg" in why and "input holds" in why and "<b>" not in why
    assert "input holds" in report.markdown
    monkeypatch.setattr(why_section, "_MOST_BYTES", 10)
    assert "slicebench why r" in benchmarks.report("r").markdown


def store_dumps(cli, text_of):
    """The variant b has a flag. Each trial also dumps a larger program that is not its step."""

    def observed(trial):
        stem = cli.folder / trial.id / "module_0008.jit_train_step.cl_1.after_optimizations"
        text, memory = text_of(trial)
        files = {
            f"{stem}.txt": dump_with(f"%a = f32[{random.Random(trial.id).randrange(999)}] copy(%p)"),
            f"{stem}_before_buffer_assignment.txt": text,
            f"{stem}-memory-usage-report.txt": f"Memory Space: default (color=0)\nTotal bytes: {memory}\n",
            f"{stem.parent}/module_0001.jit_init.cl_1.after_optimizations.txt": dump_with(
                *[f"%{'x' * 999} = f32[] copy(%p)"]
            ),
        }
        return {"artifacts": tuple(as_artifact(Path(path), text, "hlo") for path, text in files.items())}

    matrix = {"side": {"a": {}, "b": {"xla_flags": {"add": ["--xla_enable_async_all_gather=true"]}}}}
    store_run(
        Store(),
        "r",
        observed=observed,
        repeats=2,
        matrix=matrix,
    )


def test_programs_that_differ_are_shown_beside_the_flags(cli):
    texts = {
        "a": (dump_with("%a = f32[1000] all-gather(%p)"), 1000),
        "b": (dump_with("%a = (f32[2], f32[1000]) all-gather-start(%p)"), 3000),
    }
    store_dumps(cli, lambda trial: texts[trial.variant.name])
    text = cli("why", "r").stdout
    assert text.startswith(
        "The optimised HLO of jit_train_step differs between b and a, "
        "in which collectives are asynchronous, peak memory."
    )
    for row in (
        r"all-gather bytes +4.0 kB +4.0 kB\n",
        r"asynchronous all-gather +0 +1 +\+1",
        r"peak memory .* \+2.0 kB",
    ):
        assert re.search(row, text)
    assert "--xla_enable_async_all_gather=true" in text and "Two trials" not in text


def test_equal_programs_are_no_proof_that_a_flag_does_nothing(cli):
    store_dumps(cli, lambda trial: (dump_with(f"%a.{len(trial.id) + trial.round} = f32[8] all-gather(%p)"), 1))
    (explanation,) = benchmarks.why("r").variants
    assert not explanation.program.differs and "does not show that they run alike" in explanation.answer
    assert [flag.variant for flag in explanation.flags] == ["--xla_enable_async_all_gather=true"]


def test_a_compiler_that_differs_from_itself_is_no_evidence_against_the_flags(cli):
    store_dumps(cli, lambda trial: (dump_with(f"%a = f32[{ord(trial.variant.name)},{trial.round}] copy(%p)"), 1))
    assert "Two trials of b have different HLO too" in cli("why", "r").stdout


def test_a_cut_dump_is_a_caveat(cli):
    store_dumps(cli, lambda trial: (dump_with()[:-4], 1))
    (explanation,) = cli.json("why", "r")["variants"]
    assert (explanation["program"], kinds_of(explanation)) == (None, ["missing_dump"])


@pytest.mark.parametrize(("token_ratio", "kinds"), [(1.02, []), (2, ["unequal_steps"])])
def test_logged_tokens_make_steps_unequal_only_beyond_their_rounding(cli, token_ratio, kinds):
    def log_tokens(chunk):
        (steps,) = chunk.steps
        tokens = token_ratio if steps.seconds[-1] > 0.0012 else 1
        steps.tokens[:] = [tokens / seconds for seconds in steps.seconds]

    store_profiled_run(cli, {"b": {"matmul": 500}}, edit=log_tokens)
    assert kinds_of(cli.json("why", "r")["variants"][0]) == kinds


def test_a_verdict_on_another_metric_is_a_caveat(cli):
    store_profiled_run(cli, {"b": {"input": 100}}, compare_by="first_step")
    assert kinds_of(cli.json("why", "r")["variants"][0]) == ["other_metric"]


RACER = """
import os, shutil
folder, wait_us = os.environ["SLICEBENCH_OUTPUT_DIR"], os.environ["WAIT_US"]
os.makedirs(folder, exist_ok=True)
shutil.copy(f"{wait_us}.pb", f"{folder}/host.xplane.pb")
for step in range(12):
    print(f"completed step: {step}, seconds: {(900 + int(wait_us)) / 1e6:.7f}")
"""


def test_in_a_race_a_variant_is_held_against_the_best(cli):
    for wait_us in (300, 100):
        (cli.folder / f"{wait_us}.pb").write_bytes(training_profile(input=wait_us))
    keys = {"goal": "best", "artifacts": {"profile": "*.pb"}, "matrix": {"env.WAIT_US": ["300", "100"]}}
    cli("run", cli.recipe(command=[sys.executable, "-c", RACER], **keys), "--run-id", "r")
    (explanation,) = cli.json("why", "r")["variants"]
    assert (explanation["name"], explanation["baseline"], explanation["part"]) == (
        "WAIT_US=300",
        "WAIT_US=100",
        "input",
    )


def store_unmarked_run(seconds, period_us):
    """Each profile has eight runs of the program, and no step marks."""

    def observed(trial):
        ops = [("dot", "convolution", run * period_us(trial), 400) for run in range(8)]
        runs = [(start, duration) for _, _, start, duration in ops]
        file = Path(f"{trial.round}/host.xplane.pb").resolve()
        return {"artifacts": (as_artifact(file, space(tpu_plane(ops, runs))),)}

    store_run(Store(), "r", seconds, observed=observed, repeats=3)


@pytest.mark.parametrize(("step_ms", "runs"), [(1, "one run"), (2, "2 runs")])
def test_a_trial_whose_timed_steps_stalled_does_not_change_what_an_unmarked_step_is(cli, step_ms, runs):
    store_unmarked_run(lambda trial: step_ms / 1e3 * (2 if trial.round == 2 else 1), lambda trial: 1000)
    result = cli.json("why", "r")
    assert result["sides"][0]["step_s"] == pytest.approx(step_ms / 1e3)
    assert result["notes"][0].endswith(f"so a step is taken to be {runs} of jit_train_step.")
    assert kinds_of(result) == []


def test_trials_that_disagree_on_the_runs_in_a_step_get_a_caveat(cli):
    store_unmarked_run(lambda trial: 2e-3, lambda trial: 2000 if trial.round == 2 else 1000)
    (caveat,) = cli.json("why", "r")["caveats"]
    assert caveat["kind"] == "unclear_steps"
    assert "1 or 2 runs of jit_train_step" in caveat["message"]
