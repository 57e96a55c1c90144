"""The static pages of a store. tests/system/browser opens them in a browser."""

import re
import shutil
from html import unescape

import pytest

from benchmarks.reports import page
from benchmarks.store.runs import Store
from tests.released.stores import RELEASE, files_in
from tests.support.stored_runs import store_run


@pytest.fixture(autouse=True)
def _without_drawing(monkeypatch):
    """Drawing charts would take most of the time, and other tests look at them."""
    monkeypatch.setattr(page, "svg_of", lambda chart: "<svg></svg>")


def index(cli, *options):
    result = cli.json("index", "-o", "site", *options)
    return result["pages_written"], result["pages_removed"]


def pages_reached(top):
    """Follow every link from the index, and return each page's text by its path."""
    texts = {}
    waiting = [top / "index.html"]
    while waiting:
        path = waiting.pop().resolve()
        if path not in texts:
            texts[path] = path.read_text()
            waiting += [path.parent / unescape(link) for link in re.findall(r'<a href="([^"]*)"', texts[path])]
    return {path.relative_to(top).as_posix(): text for path, text in texts.items()}


def test_the_index_has_each_runs_facts_and_links_every_page(cli, monkeypatch):
    monkeypatch.setenv("LOGNAME", "<b>ana</b>")
    hour = {"started": 1, "ended": 3601}
    for run_id, seconds in (("n1", 1), ("n2", 3)):
        store_run(Store(), run_id, seconds, observed=hour, accelerator="v6e-8", prices={"v6e": 2})
    for run_id, name in (("A", "../<script>x"), ("a", "script-x"), ("index", "日本語")):
        store_run(Store(), run_id, None, name=name)
    assert index(cli) == (9, 0)

    pages = pages_reached(cli.folder / "site")
    assert pages.keys() == files_in(cli.folder / "site").keys() - {"slicebench-index.json"}
    assert len({name.lower() for name in pages}) == 10
    assert not any("<script" in text or "<b>ana" in text for text in pages.values())
    (row,) = [row for row in pages["index.html"].split("<tr>") if "reports/n2.html" in row]
    cells = unescape(re.sub(r"<[^>]*>|\s+", " ", row)).split()
    assert " ".join(cells).startswith("n2 A step of nightly takes 3.000 s on 8 chips. regression nightly <b>ana</b>")
    assert cells[-4:] == ["2026-01-02", "02:00", "8.00", "16.00"]
    assert "at least 32.00" in pages["index.html"]
    assert "slower since the run n2" in pages["histories/nightly.html"]
    assert "Regression" not in pages["reports/n1.html"]  # A report does not look ahead.


def test_a_second_call_redoes_only_what_changed(cli):
    for run_id in ("n1", "n2", "n3"):
        store_run(Store(), run_id)
    store_run(Store(), "o1", name="other")
    assert index(cli) == (6, 0)
    assert index(cli) == (0, 0)
    store_run(Store(), "n4")
    assert index(cli) == (2, 0)
    cli("prune", "--older-than=1d", "--recipe=other", "--yes")
    assert index(cli) == (2, 0)
    assert "were pruned" in (cli.folder / "site/reports/o1.html").read_text()
    (cli.folder / "site/reports/n1.html").unlink()
    assert index(cli) == (1, 0)

    (cli.folder / "site/reports/mine.html").touch()
    cli("delete", "n3", "o1", "--yes")
    assert index(cli) == (2, 3)  # The report of n4 showed n3 in its history.
    assert sorted(path.name for path in (cli.folder / "site/reports").iterdir()) == [
        "mine.html",
        "n1.html",
        "n2.html",
        "n4.html",
    ]
    assert index(cli, "--until", "2026-01-01T12:00Z") == (1, 2)


def test_a_damaged_run_is_named_and_stops_nothing(cli):
    shutil.copytree(RELEASE / "store", cli.folder / "store")
    (cli.folder / "store/runs/bisect/run.json").write_text("{")
    result = cli.json("index", "-o", "site")
    assert (result["runs"], result["unreadable"]) == (2, ["bisect"])
    pages = pages_reached(cli.folder / "site")
    assert "The run bisect cannot be read" in pages["index.html"]
    assert {"reports/plain.html", "reports/soak.html"} < pages.keys()


def test_a_place_that_is_not_ours_to_write_is_refused(cli):
    assert index(cli) == (0, 0)
    assert "0 runs" in (cli.folder / "site/index.html").read_text()
    (cli.folder / "index.html").write_text("mine")
    assert "not a page that slicebench wrote" in cli.refusal("index", "-o", ".")
    assert "Cannot write" in cli.refusal("index", "-o", "index.html")
    assert "gcloud storage rsync" in cli.refusal("index", "-o", "gs://bucket/site")
    assert (cli.folder / "index.html").read_text() == "mine"


def test_an_index_of_some_runs_says_which(cli):
    store_run(Store(), "r")
    index(cli)
    assert "only the runs" not in (cli.folder / "site/index.html").read_text()
    index(cli, "--recipe=nightly", "--since=2020-01-01 UTC")
    said = "only the runs that are of the recipe nightly and started from 2020-01-01 00:00 UTC."
    assert said in (cli.folder / "site/index.html").read_text()


def test_an_index_of_no_run_warns_of_a_mistyped_filter(cli):
    store_run(Store(), "r")
    assert "no such runs" not in cli("index").stderr
    assert "Warning: there are no such runs in" in cli("index", "--recipe=nighlty").stderr
