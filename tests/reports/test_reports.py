import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest

from benchmarks.experiments import ablation, bisection
from benchmarks.reports.content import command_of
from benchmarks.reports.run_summary import COLUMNS, rows_of
from benchmarks.reports.traces import MOST_POINTS, Trace
from benchmarks.store.records import Steps
from benchmarks.store.runs import Store
from tests.support.stored_runs import noisy, store_run

ODD = r"=1+1;@x <script>a</script> $\frac$ | *b*"
ODD_TAIL = ["```", "</pre><img src=x>", "\x1b[31mred\x1b]0;title\x07\x00"]


@pytest.fixture
def odd_run():
    times = {"plain": 1, ODD: 1.2, "broken": None}
    matrix = {"case": {name: {"xla_flags": {"add": [f"--xla_x={n}"]}} for n, name in enumerate(times)}}
    return store_run(Store(), "odd", noisy(lambda it: times[it.axes["case"]]), repeats=3, matrix=matrix, tail=ODD_TAIL)


def markdown(cli, run):
    return cli("report", run, "--format", "markdown").stdout


def test_a_page_is_self_contained_and_text_stays_text(cli, odd_run):
    assert cli("report", "odd").stdout == "odd.html\n"
    page = (cli.folder / "odd.html").read_text()
    assert not re.search(r'<script|<img|<link|href="[^#]|url\([^#]|[\x00\x07\x1b]', page)
    charts = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.DOTALL)]
    assert len(charts) == 2 and all(ODD in "".join(chart.itertext()) for chart in charts)


def test_markdown_keeps_text_inside_its_cells_and_fences(cli, odd_run):
    text = markdown(cli, "odd")
    assert text.startswith("### 3 of 9 trials failed: ")
    assert r"\<script\>a\</script\> \$\\frac\$ \| \*b\*" in text and "@x" not in text
    assert "````text\n```\n</pre>" in text and "\x1b" not in text
    assert "| `--xla_x=2` | trainer | broken |" in text and "slicebench run nightly.yaml\n" in text


def test_the_answer_comes_first_and_a_stand_in_is_labelled(cli):
    matrix = {"framework": ["mcjax", "pathways"], "slices": [1, 2]}
    times = noisy(lambda it: 1.2 if it.stand_in and it.settings.slices == 2 else 1, noise=0.001)
    store_run(Store(), "r", times, repeats=4, matrix=matrix, tokens_per_step=1000)
    text = markdown(cli, "r")
    assert re.match(r"### pathways,slices=2 \(stand-in\) is slower than mcjax,slices=2: (19|20)\.\d% more chip", text)
    assert "It is not Pathways" in text and re.search(r"\| mcjax \| 2 \| 2 \| [\d.]+ \| (49|50)\.\d% \|", text)


def test_an_ablation_leads_with_its_largest_effect(cli):
    times = noisy(lambda it: 1.5 if "xla_b" in it.name else 1, noise=0.001)
    store_run(Store(), "r", times, xla_flags={"add": ["--xla_a=1", "--xla_b=1"]}, design=ablation.design)
    assert re.match(r"### Leaving out \S*xla_b\S* takes (49|50)\.\d% more", markdown(cli, "r"))


def test_a_bisection_leads_with_its_culprit(cli):
    times = noisy(lambda it: None if any(flag.name == "xla_b" for flag in it.flags.flags) else 1)
    store_run(Store(), "r", times, xla_flags={"add": ["--xla_a=1", "--xla_b=1"]}, design=bisection.design)
    assert markdown(cli, "r").splitlines()[0].endswith(": --xla_b=1")


def test_a_soak_leads_with_a_missed_objective_and_shows_its_badput(cli):
    store_run(Store(), "r", objectives={"min_goodput": 0.9})
    text = markdown(cli, "r")
    assert text.startswith("### The run missed 1 objective: min_goodput.") and "| start-up | " in text
    cli("export", "r", "-o", "junit.xml")
    assert ElementTree.parse(cli.folder / "junit.xml").getroot().get("failures") == "1"


def test_a_flag_that_differs_is_listed_once_and_apart_from_the_settings(cli):
    cases = {"plain": {}, "other": {"xla_flags": {"add": ["--xla_a=1"]}, "env": {"A": "1"}}}
    store_run(Store(), "r", matrix={"case": cases})
    text = markdown(cli, "r")
    assert "| `env.A` | `(none)` | `1` | other |" in text
    assert text.count("--xla_a=1") == 1


def test_history_is_as_of_the_run(cli):
    for night in range(8):
        store_run(Store(), f"n{night}", 1.1 if night > 3 else 1)
    assert "Regression" not in markdown(cli, "n3")
    assert "> Regression: nightly is 10.0% slower since the run n4" in markdown(cli, "n7")


def test_a_trace_stays_small_and_keeps_one_slow_step():
    trace = Trace(warmup_steps=2)
    for start in range(0, 300_000, 50_000):
        numbers = list(range(start, start + 50_000))
        trace.add(Steps(0, numbers, seconds=[9.0 if it in (0, 123_456) else 1.0 for it in numbers]))
    trace.add(Steps(1, [7, 8, 9], seconds=[5.0, 1.0, 1.0]))
    assert len(trace.buckets) <= MOST_POINTS and sum(it.count for it in trace.buckets.values()) == 299_999
    assert [key for key, it in trace.buckets.items() if it.most > 1] == [123_456 // trace.width]
    assert trace.untimed == [(0, 9.0), (1, 1.0), (7, 5.0), (8, 1.0)]


def test_the_command_starts_a_new_run():
    assert command_of(["-m", "a.b", "--run-id=x", "--set", "k=a b"]) == "python -m a.b --set 'k=a b'"
    assert command_of(["-m", "slicebench", "run", "r", "--run-id", "x", "--ab"]) == "slicebench run r --ab"


def test_csv_and_json_lines_agree_and_no_cell_is_a_formula(cli):
    store_run(Store(), "r", noisy(lambda _: 1), repeats=2, name=ODD, matrix={"steps": [5, 6]})
    rows = list(csv.DictReader(io.StringIO(cli("export", "r").stdout)))
    lines = [json.loads(line) for line in cli("export", "--format", "jsonl").stdout.splitlines()]
    assert [float(it["step_time_s"]) for it in rows] == [it["step_time_s"] for it in lines] and len(rows) == 4
    assert lines[0]["recipe"] == ODD and rows[0]["recipe"].startswith("'=1+1;'@x")
    assert lines[-1]["baseline"] == "steps=5" and lines[-1]["ci95_low"] < lines[-1]["ratio"]


def test_junit_is_well_formed_and_counts_failures(cli, odd_run):
    cli("export", "odd", "-o", "junit.xml")
    root = ElementTree.parse(cli.folder / "junit.xml").getroot()
    assert (root.get("tests"), root.get("failures")) == ("9", "3")
    assert "</pre><img src=x>" in root.find(".//failure").text


def test_rows_for_bigquery_hold_no_secret_and_never_call_a_stand_in_pathways():
    env, matrix = {"HF_TOKEN": "hf_abcdefgh"}, {"framework": ["mcjax", "pathways"]}
    run = store_run(Store(), "r", env=env, matrix=matrix)
    rows = list(rows_of(run))
    assert [row["framework"] for row in rows] == ["mcjax", "stand-in"] and rows[0].keys() <= COLUMNS.keys()
    assert "hf_abcdefgh" not in json.dumps(rows) and "HF_TOKEN" in rows[0]["configs_env"]


def test_bad_requests_name_their_fix(cli, odd_run):
    assert "--format" in cli.refusal("export", "-o", "runs.xlsx")
    assert "Cannot write" in cli.refusal("export", "-o", "missing/runs.csv")
    assert "my-project.benchmarks" in cli.refusal("export", "odd", "--bigquery", "a`b")
    assert "no such runs" in cli.refusal("export", "--recipe", "other")
