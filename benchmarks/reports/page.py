"""This module draws a report as one HTML page that needs no other file, no network and no script."""

from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from benchmarks.reports.blocks import Chart, Code, Notes, Report, Table
from benchmarks.reports.charts import svg_of
from benchmarks.text import printable

_MOST_ROWS = 500
_BADGES = {
    "faster",
    "slower",
    "same",
    "inconclusive",
    "baseline",
    "failed",
    "invalid",
    "stalled",
    "lost",
    "met",
    "missed",
    "breaks the run",
    "mends the run",
}
"""The verdicts that are shown as badges. The page's style sheet gives them their colours."""


def as_html(report: Report) -> str:
    """Return the report as a page, with its charts drawn."""
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["svg"] = lambda chart: Markup(svg_of(chart))
    environment.tests["chart"] = lambda block: isinstance(block, Chart)
    environment.tests["code"] = lambda block: isinstance(block, Code)
    environment.tests["notes"] = lambda block: isinstance(block, Notes)
    environment.tests["table"] = lambda block: isinstance(block, Table)
    template = environment.from_string((files(__package__) / "page.html").read_text(encoding="utf-8"))
    page = template.render(report=report, most_rows=_MOST_ROWS, badges=_BADGES)
    return printable(page) + "\n"
