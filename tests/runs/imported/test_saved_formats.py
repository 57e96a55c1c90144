"""One run gives one result, however its log was saved."""

import gzip
import json
import os
import statistics
from datetime import UTC, datetime

import pytest

from benchmarks.measure.saved_logs import files
from tests.support import saved_logs as logs
from tests.support.saved_logs import MARCH, Training

RUN = Training()
HOSTS = [RUN.but(host=host) for host in range(4)]
ENTRIES = logs.cloud_entries(*HOSTS)


def spelled(pattern):
    return lambda stamp: datetime.fromisoformat(stamp).strftime(pattern)


WITH_A_CLOCK = {
    "kubectl --timestamps": logs.kubectl(RUN, prefix=False),
    "kubectl --timestamps --prefix": logs.kubectl(*HOSTS),
    "Cloud Logging's JSON": logs.cloud_json(*HOSTS),
    "jsonPayload": logs.cloud_json(*HOSTS, payload="jsonPayload"),
    "JSON on one line, oldest first": json.dumps(ENTRIES[::-1]),
    "the API's answer": json.dumps({"entries": ENTRIES}),
    "two arrays that overlap": json.dumps(ENTRIES[:60], indent=2) + json.dumps(ENTRIES[40:], indent=2),
    "a sink's lines, twice and in no order": logs.json_lines(sorted(ENTRIES * 2, key=lambda it: it["insertId"])),
    "CSV": logs.cloud_csv(*HOSTS),
    "CSV from a spreadsheet": "\ufeffsep=;\nMarch;;\n\n" + logs.cloud_csv(*HOSTS, delimiter=";") + ";;;;\r\n",
    "CSV with tabs in UTF-16": logs.cloud_csv(*HOSTS, delimiter="\t").encode("utf-16"),
    "CSV with other dates": logs.cloud_csv(*HOSTS, spell_time=spelled("%d.%m.%Y %H:%M:%S.%f")),
    "PowerShell": logs.kubectl(*HOSTS).replace("\n", "\r\n").encode("utf-16"),
    "colours": logs.kubectl(*HOSTS).replace("[pod", "\x1b[32m[pod").replace("seconds:", "\x1b[1mseconds:\x1b[0m"),
    "gzip": gzip.compress(logs.cloud_json(*HOSTS).encode()),
    "no last line end": logs.kubectl(RUN).rstrip(),
    "bytes that are no text": b"\xff\xe9 \x00\n" + logs.kubectl(RUN).encode(),
}
WITH_NO_CLOCK = {
    "older MaxText": logs.bare(RUN),
    "kubectl --prefix": logs.kubectl(*HOSTS, timestamps=False),
    "hosts mixed, with no prefix": logs.kubectl(*HOSTS, prefix=False, timestamps=False),
    "one host after another": logs.bare(*HOSTS),
    "the same, through grep": logs.bare(*(host.but(has_start_up=False) for host in HOSTS)),
    "gcloud's text, newest first": "\n".join(logs.bare(RUN).splitlines()[::-1]) + "\n",
    "settings as JSON first": '{\n  "model": "llama"\n}\n' + logs.bare(RUN),
    "CSV rounded to minutes": logs.cloud_csv(*HOSTS, spell_time=spelled("%m/%d/%Y %H:%M")),
    "the metrics file": logs.metrics_file(RUN),
    "the metrics file through jq": json.dumps(logs.metrics_records(RUN), indent=2),
}


def check_figures(variant):
    [trial] = variant["trials"]
    steady = [seconds for _, seconds, _ in RUN.timed_steps()][-trial["timed_steps"] :]
    assert (trial["state"], trial["steps"], trial["restarts"], trial["repeated_steps"]) == ("succeeded", 20, 0, 0)
    assert trial["timed_steps"] >= 15
    assert trial["mean_step_time_s"] == pytest.approx(statistics.fmean(steady), abs=0.001)
    assert trial["tokens_per_s_per_chip"] == pytest.approx(8192 / statistics.median(steady), rel=0.0005)
    assert trial["loss"] == pytest.approx(float(logs.loss(19)), abs=0.001)
    assert [caveat["kind"] for caveat in variant["caveats"]] == ["not_interleaved"]
    return trial


@pytest.mark.parametrize("name", WITH_A_CLOCK)
def test_a_log_with_times_gives_every_figure_and_the_date(importer, name):
    result = importer.json(*importer.files(WITH_A_CLOCK[name]))
    trial = check_figures(result["variants"][0])
    assert result["created"] == pytest.approx(MARCH, abs=0.001)
    assert trial["time_to_first_step_s"] == pytest.approx(99, abs=0.01)
    assert trial["versions"] == {"jax": "0.11.1"}


@pytest.mark.parametrize("name", WITH_NO_CLOCK)
def test_a_log_with_no_times_gives_the_steps_and_makes_up_no_other_figure(importer, name):
    trial = check_figures(importer.variant(WITH_NO_CLOCK[name]))
    assert (trial["time_to_first_step_s"], trial["goodput"]) == (None, None)


def test_json_is_read_across_the_ends_of_blocks(importer, monkeypatch):
    monkeypatch.setattr(files, "_LONGEST_READ", 700)
    check_figures(importer.variant(json.dumps(ENTRIES)))


def test_a_time_with_no_year_gets_it_from_the_log_the_option_or_the_file(importer):
    def year(content, *options):
        name = importer.write("a.log", content)
        saved = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
        os.utime(name, (saved, saved))
        return datetime.fromtimestamp(importer.json(name, *options)["variants"][0]["trials"][0]["started"], UTC).year

    assert year(logs.abseil(RUN)) == 2025
    assert year("XPK Start: Thu Mar 14 09:29:50 UTC 2024\n" + logs.abseil(RUN)) == 2024
    assert year(logs.abseil(RUN), "--date", "2023-03-14") == 2023


def test_a_log_may_run_into_a_new_year(importer):
    eve = datetime(2025, 12, 31, 23, 58, 0, 500, UTC).timestamp()
    [trial] = importer.trials(logs.abseil(RUN.but(start=eve)), options=("--date", "2025-12-31"))
    assert trial["ended"] - trial["started"] == pytest.approx(99 + 19 * 4, abs=1)


def test_a_date_with_two_meanings_is_named_and_not_guessed(importer):
    [name] = importer.files(logs.cloud_csv(RUN.but(start=MARCH - 10 * 86400), spell_time=spelled("%d/%m/%Y %H:%M:%S")))
    said = importer.said(name)
    assert "'04/03/2026 09:32:55', which is not a whole date or can be read in two ways" in said
    assert "the logs have no date" in said
    check_figures(importer.json(name)["variants"][0])


def test_a_line_that_was_cut_gives_no_step(importer):
    whole = logs.bare(RUN)
    [trial] = importer.trials(whole[: whole.rindex("seconds: ") + len("seconds: 4")])
    assert (trial["steps"], trial["last_step"]) == (19, 18)


@pytest.mark.parametrize(
    "content",
    [json.dumps(ENTRIES[::-1], indent=2)[:-2000], gzip.compress(logs.bare(RUN).encode(), 0)[:-200]],
    ids=["JSON", "gzip"],
)
def test_a_download_that_was_cut_is_imported_with_a_warning(importer, content):
    [name] = importer.files(content)
    assert "0.log is cut short" in importer.said(name)
    assert 17 <= importer.json(name)["variants"][0]["trials"][0]["steps"] < 20


@pytest.mark.parametrize("end", ["seconds: 3", "loss: 5", "2026-03-14T09:3", "2026-03-14T09:32", "slice-job"])
def test_a_row_that_was_cut_is_left_out_with_a_warning(importer, end):
    header, *rows = logs.cloud_csv(RUN).splitlines(keepends=True)
    whole = "".join([header, *rows[::-1]])
    [name] = importer.files(whole[: whole.rindex(end.rstrip("3")) + len(end)])
    assert "0.log is cut short" in importer.said(name)
    [trial] = importer.json(name)["variants"][0]["trials"]
    assert (trial["steps"], trial["last_step"], trial["repeated_steps"]) == (19, 18, 0)


def test_a_csv_needs_no_line_end_after_its_last_row(importer):
    assert "cut short" not in importer.said(*importer.files(logs.cloud_csv(RUN).rstrip()))


def test_gclouds_yaml_is_refused_with_the_format_to_ask_for(importer):
    content = "---\ninsertId: a1\ntextPayload: 'completed step: 0, seconds: 4.000, TFLOP/s/device:\n  400.000'\n"
    assert "--format=json" in importer.refusal(*importer.files(content))


def test_evaluations_and_the_ramp_up_in_a_metrics_file_are_no_steady_steps(importer):
    importer.recipe(metrics={"norm": {"pattern": r"grad_norm: (?P<value>[\d.]+)", "better": "lower"}})
    records = logs.metrics_records(RUN)
    for record in records[:8]:
        del record["perf/per_device_tflops_per_sec"], record["perf/per_device_tokens_per_sec"]
    records.insert(12, {"eval/avg_loss": 5.9, "eval/step_time_seconds": 0.5, "step": 1.0, "run_name": RUN.name})
    [trial] = importer.trials(logs.json_lines(records))
    assert (trial["steps"], trial["timed_steps"], trial["repeated_steps"]) == (20, 12, 0)
    assert trial["metrics"] == {"norm": 0.5}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no steps, since it has no lines"),
        ("[]", "has no steps"),
        (logs.bare(RUN.but(steps=range(0))), "nothing in it is a step's line as `trainer: maxtext` logs it"),
        ('Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 7\n', "error: KeyError: 7"),
        (b"PK\x03\x04" + bytes(50), "is an archive or a workbook"),
        (b"\x1f\x8b" + bytes(50), "Cannot read 1.log"),
        (logs.cloud_json(RUN).replace('"id9"', "id9"), "is not valid JSON after 15 values"),
        ('[{"insertId": ' + "[" * 100_000, "is damaged"),
    ],
    ids=range(8),
)
def test_one_bad_file_is_named_and_nothing_is_stored(importer, content, message):
    refusal = importer.refusal(*importer.files(logs.bare(RUN), content))
    assert message in refusal
    assert "1.log" in refusal
