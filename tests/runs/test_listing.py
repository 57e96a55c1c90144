"""The filters of `list`, and `latest` wherever a run id goes."""

import json
import time
from datetime import datetime

import pytest

import benchmarks
from benchmarks.errors import InputError
from benchmarks.runs.periods import period_of
from benchmarks.store.runs import Store
from tests.support.stored_runs import DAY, store_run


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def team(cli, monkeypatch):
    """The runs start on 1 to 4 January 2026, at 02:00 UTC. Their ids sort the other way."""
    for run_id, user, recipe, seconds in (
        ("d", "ana", "nightly", 1),
        ("c", "bo", "nightly", None),
        ("b", "ana", "nightly", 2),
        ("a", "bo", "other", 1),
    ):
        monkeypatch.setenv("LOGNAME", user)
        store_run(Store(), run_id, seconds, name=recipe)


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ("--owner Ana", "db"),
        ("--owner ana --owner bo --recipe nightly", "dcb"),
        ("--state failed", "c"),
        ("--state finished --owner bo", "ca"),
        ("--state running", ""),
        ("--since 2026-01-02 --until 2026-01-03", "cb"),
        ("--since 2026-01-02T03:01", "ba"),
        ("--since 2026-01-02T02:00Z", "cba"),
        ("--until 2025", ""),
        ("--since 1h", ""),
    ],
)
def test_filters_and_the_totals_of_what_they_keep(cli, team, in_berlin, filters, kept):
    hours = {run["run"]: run["chip_hours"] for run in cli.json("list")["runs"]}
    listing = cli.json("list", *filters.split())
    assert "".join(run["run"] for run in listing["runs"]) == kept
    assert listing["totals"]["chip_hours"] == pytest.approx(sum(hours[run_id] for run_id in kept))


def test_the_table_names_the_owner_and_the_time_zone(cli, team, in_berlin):
    lines = cli("list", "--since", "4 Jan 2026").stdout.splitlines()
    assert lines[2].split()[:5] == ["a", "other", "bo", "2026-01-04", "03:00"]
    assert "from 2026-01-04 00:00 CET" in lines[-1]
    assert "Swap them" in cli.refusal("list", "--since", "1d", "--until", "7d")


def test_the_table_stays_aligned_and_drives_no_terminal(cli):
    store_run(Store(), "a", name="日本")
    store_run(Store(), "b", name="\x1b]0;x")
    _, rule, first, second, *_ = cli("list").stdout.splitlines()
    assert "\\x1b]0;x" in second
    assert len(rule) == len(second) == len(first) + 2


@pytest.mark.parametrize("command", ["list", "history nightly", "list --owner nobody"])
def test_json_that_is_printed_run_by_run_looks_like_any_other(cli, team, command):
    text = cli(*command.split(), "--json").stdout
    assert text == json.dumps(json.loads(text), indent=2) + "\n"


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        *[
            (text, "2026-03-29T00:00+01:00", "2026-03-30T00:00+02:00")  # The clocks change on this day.
            for text in (
                "2026-03-29",
                "2026/3/29",
                "20260329",
                "29.03.2026",
                "3/29/2026",
                "29 March 2026",
                " Mar 29, 2026",
            )
        ],
        ("2026-01-02", "2026-01-02T00:00+01:00", "2026-01-03T00:00+01:00"),
        ("2026-02", "2026-02-01T00:00+01:00", "2026-03-01T00:00+01:00"),
        ("2026-01-02 2:30pm", "2026-01-02T14:30+01:00", "2026-01-02T14:31+01:00"),
        ("2026-01-02 14:30 UTC+5", "2026-01-02T14:30+05:00", "2026-01-02T14:31+05:00"),
        ("2026-01-02 UTC", "2026-01-02T00:00Z", "2026-01-03T00:00Z"),
        ("2026-01-02Z", "2026-01-02T00:00Z", "2026-01-03T00:00Z"),
        ("2026-01-02 -05:00", "2026-01-02T00:00-05:00", "2026-01-03T00:00-05:00"),
        ("2 Jan 2026 GMT+5:30", "2026-01-02T00:00+05:30", "2026-01-03T00:00+05:30"),
        ("2026-01-02 14:30 UTC", "2026-01-02T14:30Z", "2026-01-02T14:31Z"),
    ],
)
def test_dates_as_people_type_them(in_berlin, text, start, end):
    expected = (datetime.fromisoformat(start).timestamp(), datetime.fromisoformat(end).timestamp())
    assert period_of("--since", text) == expected


def test_ages_and_dates_that_depend_on_today(in_berlin, monkeypatch):
    now = datetime.fromisoformat("2027-01-05T12:00+01:00").timestamp()
    monkeypatch.setattr(time, "time", lambda: now)
    for text, days in (
        ("7d", 7),
        ("2 weeks ago", 14),
        ("36H", 1.5),
        ("yesterday", 1.5),
        ("Dec 31", 5.5),
        ("3 jan", 2.5),
    ):
        assert period_of("--since", text).start == now - days * DAY


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("01/02/2026", "02 January 2026 or 01 February 2026"),
        ("3.4.26", "Write the year first"),
        ("2026-01-02 14:30 EST", "time zone is not known"),
        *[(text, "neither a date nor an age") for text in ("7", "", "monday", "2026-13-45", "3 months", "9" * 500)],
    ],
)
def test_ambiguous_and_meaningless_dates_are_refused(in_berlin, text, message):
    with pytest.raises(InputError, match=message):
        period_of("--since", text)


def test_latest_is_the_newest_run_for_every_command_that_reads(cli, team):
    assert cli.json("show", "latest")["run"] == "a"
    assert cli.json("compare", "d", "latest:other")["run"] == "a"
    assert cli.json("export", "latest", "a")["runs"] == ["a"]
    assert "== other, round 1" in cli("logs", "latest").stdout
    assert cli.json("report", "latest")["file"] == "a.html"
    assert benchmarks.show("latest").run == benchmarks.report("latest").run == "a"
    assert benchmarks.compare("latest", "d").baseline_run == "a"


def test_commands_that_change_a_run_say_which_one_latest_is(cli, team):
    for command in (["resume"], ["cancel"], ["delete", "--dry-run"]):
        assert "`latest` is the run a, which bo started from the recipe other." in cli(*command, "latest").stderr
    assert benchmarks.resume("latest").run == benchmarks.cancel("latest").run == "a"
    assert "is the run b," in cli("history", "nightly", "--accept", "latest").stderr
    assert Store().open("b").is_accepted()


def test_a_stored_run_named_latest_wins(cli):
    assert "There is no run in" in cli.refusal("show", "latest")
    store_run(Store(), "latest")
    store_run(Store(), "newer")
    assert cli.json("show", "latest")["run"] == "latest"
    cli("delete", "latest", "--yes")
    assert cli.json("show", "latest")["run"] == "newer"


def test_a_damaged_run_is_the_latest_only_if_it_is_the_newest(cli, team):
    (cli.folder / "store/runs/c/run.json").write_text("{")
    assert cli.json("show", "latest")["run"] == "a"
    (cli.folder / "store/runs/a/run.json").write_text("{")
    assert "runs/a/run.json is damaged" in cli.refusal("show", "latest")
    assert "`latest` is the run a." in cli.refusal("cancel", "latest")
