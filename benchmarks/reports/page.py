"""This module draws a report as one HTML page that needs no other file, no network and no script."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from benchmarks.reports.blocks import Chart, Code, Heading, Links, Notes, Report, Table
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


def as_html(
    report: Report, links: Mapping[str, str] | None = None, template: str = "page.html", **values: object
) -> str:
    """Return the report as a page, with its charts drawn.

    `links` lead to other pages, by their words. Another `template` extends page.html, and is given the `values` too.
    """
    shared_values = {"report": report, "links": links, "most_rows": _MOST_ROWS, "badges": _BADGES}
    page = _environment().get_template(template).render(**shared_values, **values)
    return printable(page) + "\n"


@cache
def _environment() -> Environment:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.loader = FunctionLoader(lambda name: (files(__package__) / name).read_text(encoding="utf-8"))
    environment.filters["svg"] = lambda chart: Markup(svg_of(chart))
    environment.tests["chart"] = lambda block: isinstance(block, Chart)
    environment.tests["code"] = lambda block: isinstance(block, Code)
    environment.tests["links"] = lambda block: isinstance(block, Links)
    environment.tests["heading"] = lambda block: isinstance(block, Heading)
    environment.tests["notes"] = lambda block: isinstance(block, Notes)
    environment.tests["table"] = lambda block: isinstance(block, Table)
    return environment
