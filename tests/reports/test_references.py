"""`reference` puts a published figure beside the result, and changes nothing else."""

from pathlib import Path

import pytest

from tests.support import saved_logs as logs

SOURCE = "https://example.com/<script>alert(1)</script>"


def imported(cli, run_id, *files, **keys):
    for seed in range(2):
        Path(f"{seed}.log").write_text(logs.bare(logs.Training(seed=seed)))
    return cli.json("import-logs", cli.recipe(**logs.RECIPE, **keys), *(files or ["?.log"]), "--run-id", run_id)


def test_it_stands_beside_the_result_in_every_format(cli):
    reference = {"step_time_s": 5, "tokens_per_s_per_chip": 1024, "tflops_per_chip": 400, "mfu": 0.4, "source": SOURCE}
    [variant] = imported(cli, "a", reference=reference)["variants"]
    difference = variant["reference"].pop("difference")
    assert variant["reference"] == reference
    expected = {"step_time_s": -0.2, "tokens_per_s_per_chip": 1, "tflops_per_chip": 0, "mfu": 400 / 918 / 0.4 - 1}
    assert difference == pytest.approx(expected, abs=0.01)
    assert variant["vs_baseline"] is None

    cli("report", "a", "-o", "a.md")
    cli("report", "a", "-o", "a.html")
    page = Path("a.html").read_text()
    for text in (cli("show", "a").stdout, Path("a.md").read_text(), page):
        assert all(words in text for words in ("5.000", f"{difference['step_time_s']:+.1%}", "40.0%", "example.com"))
    assert "<script>alert" not in page


def test_a_live_run_has_it_and_a_figure_that_was_not_measured_has_no_difference(cli):
    [variant] = cli.json("run", cli.fake_recipe(reference={"step_time_s": 1, "mfu": 0.5}))["variants"]
    assert variant["reference"]["difference"] == {"step_time_s": pytest.approx(variant["step_time_s"] - 1)}


def test_it_may_differ_by_variant_and_is_no_difference_between_them(cli):
    cases = {"old": {"reference": {"step_time_s": 8}}, "new": {"reference": {"step_time_s": 2}}}
    result = imported(cli, "a", "old=0.log", "new=1.log", reference={"source": "a paper"}, matrix={"case": cases})
    references = [variant["reference"] for variant in result["variants"]]
    assert [(it["step_time_s"], it["source"]) for it in references] == [(8, "a paper"), (2, "a paper")]
    assert result["variants"][1]["vs_baseline"]["differences"] == []


def test_it_is_no_change_from_an_earlier_run(cli):
    imported(cli, "before")
    imported(cli, "after", reference={"step_time_s": 5})
    [variant] = cli.json("compare", "before", "after")["variants"]
    assert variant["vs_baseline"]["differences"] == []
    assert variant["reference"]["step_time_s"] == 5


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ({"mfu": 45}, "write 0.45"),
        ({"step_time_s": 0}, "reference.step_time_s"),
        ({"step_time": 3}, "Did you mean step_time_s"),
        ({"source": "https://me:Zk8qW2mXv7@example.com"}, "a password or a token"),
    ],
)
def test_a_bad_reference_is_refused(cli, reference, message):
    refusal = cli.refusal("run", cli.fake_recipe(reference=reference))
    assert message in refusal
    assert "Zk8qW2mXv7" not in refusal
