"""`check`, `compare`, `history` and `report` from Python, and that each agrees with its command."""

import logging
from html.parser import HTMLParser
from pathlib import Path

import pytest

import benchmarks
from benchmarks import InputError, check, compare, history, report
from benchmarks.checks.model import Compiled
from benchmarks.store.runs import Store
from tests.conftest import FAKE_TRAINER
from tests.support.stored_runs import noisy, store_run
from xla_flags import FlagError


@pytest.fixture(autouse=True)
def _one_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CACHE", str(tmp_path_factory.getbasetemp() / "compilers"))


@pytest.fixture(autouse=True)
def _nothing_is_printed(capsys):
    yield
    assert capsys.readouterr() == ("", "")


def warnings_in(caplog):
    records = [record for record in caplog.records if (record.name, record.levelno) == ("slicebench", logging.WARNING)]
    return [record.message.removeprefix("Warning: ") for record in records]


def store_nights(store, step_times, **recipe):
    for number, seconds in enumerate(step_times):
        store_run(store, f"n{number}", seconds, steps=4, **recipe)


def test_a_refused_flag_is_a_result_that_is_not_ok(cli):
    recipe = cli.fake_recipe(xla_flags={"add": ["--xla_nope=1"]})
    result = check(Path(recipe))
    assert not result.ok
    assert result.variants[0].findings[0].flags == ("--xla_nope=1",)
    assert result.as_json() == cli.json("check", recipe, status=1)
    assert check(recipe, remove_xla_flags="xla_nope").ok
    both_sides = check(recipe, remove_xla_flags=["xla_nope"], ab=True)
    assert [variant.ok for variant in both_sides.variants] == [False, True]
    assert not both_sides.ok


def test_check_logs_each_warning_of_the_command_once(cli, caplog):
    recipe = cli.fake_recipe(matrix={"env.A": ["1", "2"]}, xla_flags={"add": ["--xla_gpu_autotune_level=0"]})
    assert check(recipe).ok
    [warning] = warnings_in(caplog)
    assert "has no effect on cpu" in warning
    assert f"Warning: {warning}" in cli("check", recipe).stdout


def test_check_hands_on_its_options(cli, monkeypatch):
    calls = []
    monkeypatch.setattr("benchmarks.runs.check.check_plan", lambda plan, *_: calls.append(plan) or [])
    monkeypatch.setattr("benchmarks.runs.check.CompilerChecks", lambda *arguments: calls.append(arguments[:2]))
    recipe = benchmarks.Recipe(command=["train"])
    check(recipe, settings={"steps": 77}, add_xla_flags="--xla_a=1", libtpu=Path("libtpu.so"), store=Path("here"))
    compiler_choice, plan = calls
    assert compiler_choice == ("libtpu.so", "here")
    assert plan.variants[0].settings.steps == 77
    assert [flag.text for flag in plan.variants[0].flags.flags] == ["--xla_a=1"]


def test_check_compiles_the_model_only_when_asked(cli, monkeypatch):
    calls = []

    def compile_model(variant, secrets, libtpu, python, time_limit_s):
        calls.append((python, time_limit_s))
        return Compiled("a compiler", 2**30)

    monkeypatch.setattr("benchmarks.runs.check.compile_model", compile_model)
    assert check("builtin").variants[0].compiled_memory_gib is None
    result = check("builtin", compile=True, python=Path("other"), compile_time_limit=5)
    assert result.variants[0].compiled_memory_gib == 1
    assert result.as_json() == cli.json("check", "builtin", "--compile", "--python=other", "--compile-time-limit=5")
    assert set(calls) == {("other", 5)}


def test_compare_takes_results_or_ids_and_logs_the_commands_warnings(cli, caplog):
    store = Store("here")
    store_run(store, "a", noisy(lambda _: 1), repeats=3)
    store_run(store, "b", noisy(lambda _: 1.2), repeats=3, command=["other"])
    result = compare(benchmarks.show("a", store="here"), "b:nightly", store=Path("here"))
    assert (result.baseline_run, result.run) == ("a", "b")
    assert result.variants[0].vs_baseline.verdict == "slower"
    assert result.as_json() == cli.json("compare", "a", "b", "--store", "here")
    [warning] = warnings_in(caplog)
    assert cli("compare", "a", "b", "--store", "here").stderr == f"Warning: {warning}\n"


def test_a_regression_is_a_result_that_is_not_ok_until_it_is_accepted(cli):
    store_nights(Store("here"), [1] * 4 + [1.5] * 4)
    result = history("nightly", store="here")
    assert not result.ok
    assert [point.run for point in result.change_points] == ["n4"]
    assert result.runs[-1].variants[0].step_time_s == pytest.approx(1.5, rel=0.01)
    assert result.as_json() == cli.json("history", "nightly", "--gate", "--store", "here", status=1)
    assert history("nightly", accept=benchmarks.show("n7", store="here"), store="here").ok
    cli("history", "nightly", "--gate", "--store", "here")


def test_history_finds_the_name_of_a_recipe_or_of_its_file(cli):
    store_nights(Store(), [1])
    named_by_its_file = cli.recipe(file="nightly.yaml", command=["train"])
    named_by_a_key = cli.recipe(file="other.yaml", name="nightly", command=["train"])
    Path("nightly").write_text("A file with the recipe's name is not read.")
    by_name = history("nightly")
    for recipe in (named_by_its_file, named_by_a_key, Path(named_by_a_key), benchmarks.Recipe(name="nightly")):
        assert history(recipe) == by_name


def test_history_finds_the_runs_of_a_recipe_with_no_name(cli):
    recipe = benchmarks.Recipe(command=FAKE_TRAINER)
    result = benchmarks.run(recipe)
    assert [past.run for past in history(recipe).runs] == [result.run]


def test_the_gate_is_not_ok_beside_a_run_that_cannot_be_read(cli, caplog):
    store_nights(Store(), [1, 1])
    (cli.folder / "store/runs/n1/run.json").write_text("{")
    result = history("nightly")
    assert not result.ok
    assert not result.regressions
    left_out, cannot_pass = warnings_in(caplog)
    assert "n1 is left out" in left_out
    assert cli.refusal("history", "nightly", "--gate") == f"Error: {cannot_pass}\n"


def test_a_report_holds_what_the_command_prints_and_writes_no_file(cli, caplog, monkeypatch):
    store_nights(Store(), [1] * 4 + [1.5] * 2)
    Path("empty").mkdir()
    monkeypatch.chdir("empty")
    result = report(benchmarks.show("n5"))
    assert list(Path().iterdir()) == []
    assert result.file is None
    for kind, text in (("markdown", result.markdown), ("html", result.html)):
        printed = cli.json("report", "n5", "--format", kind, "--output", "-")
        assert printed == {"run": result.run, "answer": result.answer, "text": text}
    [warning] = warnings_in(caplog)
    assert "slower since the run n4" in warning


def test_a_notebook_gets_the_whole_page_in_a_frame(cli):
    store_nights(Store(), [1])
    result = report("n0")
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)["srcdoc"]))
    parser.feed(result._repr_html_())
    assert tags == [("iframe", result.html)]


@pytest.mark.parametrize(
    ("file", "given", "written"), [("a.md", None, "markdown"), ("a", None, "html"), ("a.txt", "markdown", "markdown")]
)
def test_a_report_is_written_in_the_format_that_is_given_or_that_its_suffix_tells(cli, file, given, written):
    store_nights(Store("here"), [1])
    result = report("n0", output=Path(file), format=given, store="here")
    assert result.file == file
    assert Path(file).read_text() == getattr(result, written)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: check("no-such-recipe"), "There is no recipe"),
        (lambda: check("builtin", python="python3"), "compile=True"),
        (lambda: check("builtin", compile=True, compile_time_limit=0), "above 0"),
        (lambda: compare("n0", "n00"), "There is no run n00"),
        (lambda: compare("n0", None), "a run's id or its RunResult"),
        (lambda: history("nihgtly"), "nightly"),
        (lambda: history("missing.yaml"), "There is no recipe missing.yaml"),
        (lambda: history("other", accept="n0"), "Accept a run of other"),
        (lambda: report("n00"), "There is no run n00"),
        (lambda: report("n0", output="a.txt"), "does not tell the format"),
        (lambda: report("n0", output="a", format="pdf"), "no report format pdf"),
        (lambda: report("n0", format="html"), "`output`"),
        (lambda: report("n0", output="missing/a.md"), "Cannot write"),
    ],
)
def test_bad_input_raises_an_input_error(cli, call, message):
    store_nights(Store(), [1])
    with pytest.raises(InputError, match=message):
        call()


def test_a_malformed_flag_raises_what_it_raises_from_run(cli):
    for function in (benchmarks.run, check):
        with pytest.raises(FlagError, match="xla_a"):
            function("builtin", add_xla_flags=["xla_a"])
