"""The terminal, Markdown and the page draw the same blocks."""

import re
import subprocess
import sys

import pytest

from benchmarks.reports.blocks import Chart, Code, Column, Note, Notes, Report, Section, Table, number
from benchmarks.reports.markdown import as_markdown
from benchmarks.reports.page import as_html
from benchmarks.reports.terminal import print_blocks
from benchmarks.store.runs import Store
from tests.conftest import ROOT
from tests.support.stored_runs import store_run

BLOCKS = [
    "A paragraph.",
    Table.of([{Column("name"): "one", Column("empty"): None}, {Column("name"): "two", number("rate\n/chip"): "7"}]),
    Notes([Note("It failed.", ["a <detail>"], ["a log \x07line"]), Note("So did this.")]),
    Code("a command"),
]
REPORT = Report("recipe", "run", True, "The answer.", [], [], {}, [Section("Part", BLOCKS)])


def test_the_terminal_draws_every_block_but_charts(capsys):
    chart = Chart("A caption.", draw=lambda figure: pytest.fail("The chart was drawn."))
    print_blocks([Notes([]), *BLOCKS, chart, Table.of([])])
    assert capsys.readouterr().out.splitlines() == [
        "A paragraph.",
        "",
        "       rate",
        "name  /chip",
        "───────────",
        "one",
        "two       7",
        "",
        "It failed.",
        "  a <detail>",
        r"  | a log \x07line",
        "So did this.",
        "",
        "a command",
    ]


def test_markdown_draws_the_same_blocks():
    assert as_markdown(REPORT).partition("#### Part\n\n")[2].split("\n\n") == [
        "A paragraph.",
        "| name | rate /chip |\n| --- | --: |\n| one |  |\n| two | 7 |",
        "It failed.",
        r"- a \<detail\>",
        "```text\na log \\x07line\n```",
        "So did this.",
        "```text\na command\n```\n",
    ]


def test_the_page_draws_the_same_blocks():
    section = as_html(REPORT).partition("</h2>")[2]
    assert re.findall(r">([^<\n]+)</(\w+)>", section) == [
        ("A paragraph.", "p"),
        ("name", "th"),
        ("rate /chip", "th"),
        ("one", "td"),
        ("two", "td"),
        ("7", "td"),
        ("It failed.", "p"),
        ("a &lt;detail&gt;", "li"),
        (r"a log \x07line", "pre"),
        ("So did this.", "p"),
        ("a command", "pre"),
    ]


def test_the_terminal_and_the_report_give_the_same_figures(cli):
    store_run(Store(), "r", 1.5, tokens_per_step=300)
    shown = re.search(r"^nightly .*", cli("show", "r").stdout, re.MULTILINE)[0]
    reported = re.search(r"^\| nightly .*", cli("report", "r", "--format=markdown").stdout, re.MULTILINE)[0]
    assert shown.split() == reported.replace("|", "").split()
    assert len(shown.split()) == 5


def test_the_terminal_loads_none_of_the_libraries_of_the_page():
    program = "import sys, benchmarks.reports.terminal; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True, capture_output=True, text=True)
    assert not {"jinja2", "matplotlib", "numpy", "benchmarks.reports.charts"} & set(loaded.stdout.split())
