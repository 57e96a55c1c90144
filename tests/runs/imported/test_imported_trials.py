"""A trial is one execution. Its hosts, copies and parts never become more trials, and other runs never join it."""

import json
import random
from itertools import pairwise

import pytest

from tests.support import saved_logs as logs
from tests.support.saved_logs import MARCH, Training

RUN = Training()
OTHER_HOST = RUN.but(host=1)
CRASH = ("Traceback (most recent call last):", '  File "train.py", line 9, in <module>', "ValueError: bad shard")


def runs(count, **changes):
    """One script ran several times, so the runs have one name and the same losses."""
    return [RUN.but(seed=seed, start=MARCH + 600 * seed, **changes) for seed in range(count)]


@pytest.mark.parametrize(
    "contents",
    [
        (logs.bare(RUN), logs.bare(RUN)),
        (logs.bare(RUN), logs.bare(OTHER_HOST)),
        (logs.abseil(RUN), logs.abseil(OTHER_HOST)),
        (logs.kubectl(RUN), logs.cloud_csv(OTHER_HOST)),
        (logs.kubectl(RUN).replace("slice-job", "main-job"), logs.cloud_json(RUN)),
        (logs.metrics_file(RUN), logs.kubectl(RUN)),
        (logs.metrics_file(RUN), logs.bare(OTHER_HOST)),
        (logs.bare(RUN), "".join(logs.bare(RUN).splitlines(keepends=True)[-10:])),
    ],
    ids=["copy", "hosts", "with times", "two formats", "other Job", "metrics", "another host's metrics", "tail"],
)
def test_two_files_of_one_run_are_one_trial(importer, contents):
    names = importer.files(*contents)
    assert "so they are one trial" in importer.said(*names)
    [trial] = importer.json(*names)["variants"][0]["trials"]
    assert (trial["steps"], trial["restarts"], sorted(trial["imported_from"])) == (20, 0, names)
    assert len(importer.json(*names, "--separate")["variants"][0]["trials"]) == 2


def test_a_file_that_is_given_twice_counts_once(importer):
    [name] = importer.files(logs.bare(RUN))
    assert "is given twice" in importer.said(name, f"./{name}", "--separate")
    assert len(importer.json(name, name, "--separate")["variants"][0]["trials"]) == 1


@pytest.mark.parametrize("save", [logs.bare, logs.abseil, logs.kubectl, logs.cloud_json, logs.metrics_file])
def test_repeats_that_differ_by_a_fifth_of_a_percent_are_separate_trials(importer, save):
    assert len(importer.trials(*map(save, runs(5)))) == 5


def steady_log(seed, step_s=4.0, noise_s=0.0002, shared_noise_s=0.0):
    """A log with no times and no name. `seed` gives its own noise, and the shared noise is the same in all."""
    own, shared = random.Random(seed), random.Random("shared")
    lines = []
    for step in range(20):
        seconds = step_s + own.gauss(0, noise_s) + shared.gauss(0, shared_noise_s)
        rate = logs.TOKENS_PER_DEVICE / seconds
        lines.append(f"completed step: {step}, seconds: {seconds:.3f}, Tokens/s/device: {rate:.3f}, loss: 1.000\n")
    return "".join(lines)


def kinds_of_caveats(variant):
    return [caveat["kind"] for caveat in variant["caveats"]]


@pytest.mark.parametrize("noise_s", [0, 0.00005, 0.001, 0.003])
def test_steady_repeats_with_no_times_are_trials_and_a_caveat_says_that_they_may_be_hosts(importer, noise_s):
    contents = [steady_log(seed, noise_s=noise_s) for seed in range(5)]
    variant = importer.variant(*contents)
    assert (len(variant["trials"]), kinds_of_caveats(variant)) == (5, ["not_interleaved", "maybe_one_run"])
    assert kinds_of_caveats(importer.variant(*contents, options=["--separate"])) == ["not_interleaved"]


@pytest.mark.parametrize(
    ("step_s", "options", "verdict"), [(4.1, [], "inconclusive"), (4.1, ["--separate"], "slower"), (4.3, [], "slower")]
)
def test_logs_that_may_be_one_run_get_a_verdict_only_for_a_clear_difference(importer, cli, step_s, options, verdict):
    importer.json(*importer.files(*(steady_log(seed) for seed in range(3))), "--run-id", "a", *options)
    importer.json(*importer.files(*(steady_log(seed, step_s) for seed in range(3, 6))), "--run-id", "b", *options)
    assert f'"verdict": "{verdict}"' in json.dumps(cli.json("compare", "a", "b"))


def test_hosts_that_see_the_steps_end_far_apart_never_pass_for_separate_runs(importer):
    def log(host, with_times):
        jitter = random.Random(host)
        ends = [MARCH + 4 * step + jitter.uniform(0, 0.4) for step in range(21)]
        lines = []
        for step, (start, end) in enumerate(pairwise(ends)):
            prefix = f"{logs.stamp(end)} " if with_times else ""
            lines.append(f"{prefix}completed step: {step}, seconds: {end - start:.3f}, loss: 1.000\n")
        return "".join(lines)

    assert len(importer.trials(*(log(host, True) for host in range(4)))) == 1
    assert "maybe_one_run" in kinds_of_caveats(importer.variant(*(log(host, False) for host in range(4))))


def test_hosts_with_no_times_are_known_by_being_slow_in_the_same_steps(importer):
    assert len(importer.trials(*(steady_log(host, noise_s=0.004, shared_noise_s=0.03) for host in range(4)))) == 1


@pytest.mark.parametrize(
    "name", ["{run}/host{host}.log", "{run}-slice-job-0-{host}-x7k2p.txt", "{run}/worker-{host}/out"]
)
def test_steady_hosts_are_known_by_their_files_names(importer, name):
    for seed, (run, host) in enumerate([("a", 0), ("a", 1), ("b", 0), ("b", 1)]):
        importer.write("logs/" + name.format(run=run, host=host), steady_log(seed))
    assert [len(trial["imported_from"]) for trial in importer.json("logs")["variants"][0]["trials"]] == [2, 2]


@pytest.mark.parametrize(("starts", "count"), [(("09:30:00", "09:30:04"), 1), (("09:30:00", "11:00:00"), 2)])
def test_the_time_of_xpks_first_line_tells_steady_hosts_from_steady_runs(importer, starts, count):
    contents = [f"XPK Start: Sat Mar 14 {start} UTC 2026\n{steady_log(start)}" for start in starts]
    variant = importer.variant(*contents)
    assert (len(variant["trials"]), kinds_of_caveats(variant)) == (count, ["not_interleaved"])


def test_runs_with_no_times_in_one_file_are_never_merged_in_silence(importer):
    trials = importer.trials(logs.bare(RUN, RUN.but(seed=1, step_s=5)))
    assert [round(trial["step_time_s"]) for trial in trials] == [4, 5]
    assert "has the same steps 2 times" in importer.said(*importer.files(logs.bare(RUN, OTHER_HOST)))


def test_separate_keeps_the_end_of_another_runs_log_apart(importer):
    contents = [logs.bare(RUN.but(steps=steps, has_start_up=False)) for steps in (range(10, 20), range(90, 100))]
    assert len(importer.trials(*contents, options=["--separate"])) == 2


def test_a_traceback_in_a_csv_fails_the_trial_and_keeps_its_indents(importer, cli):
    crash = (*CRASH[:2], "    main()", CRASH[1], "    load()", CRASH[2])
    [trial] = importer.trials(logs.cloud_csv(RUN.but(last_lines=crash)), status=1)
    assert trial["cause"]["error"] == "ValueError: bad shard"
    assert "|     load()" in cli("logs", "latest").stdout


def test_repeats_with_steps_of_milliseconds_are_separate_trials(importer):
    assert len(importer.trials(*(logs.metrics_file(run.but(step_s=0.01, host=run.seed)) for run in runs(5)))) == 5


def test_a_last_start_with_no_step_is_told(importer):
    names = importer.files(logs.bare(RUN, RUN.but(steps=range(0))))
    assert "ends with a start of the trainer that made no step" in importer.said(*names)


def test_runs_that_were_appended_to_one_file_are_separate_trials(importer):
    assert [trial["restarts"] for trial in importer.trials(logs.abseil(*runs(3)))] == [0, 0, 0]


@pytest.mark.parametrize("save", [logs.bare, logs.abseil])
def test_the_last_lines_of_several_pods_are_one_trial(importer, save):
    """With a selector, kubectl prints only the last ten lines of each pod."""
    importer.recipe(steps=100)
    [trial] = importer.trials(save(*(RUN.but(host=host, steps=range(40, 50), has_start_up=False) for host in range(4))))
    assert (trial["steps"], trial["restarts"], trial["repeated_steps"]) == (10, 0, 0)


def test_the_parts_of_a_log_are_joined(importer):
    entries = logs.cloud_entries(RUN, OTHER_HOST)
    [trial] = importer.trials(json.dumps(entries[:15]), json.dumps(entries[11:30]), json.dumps(entries[30:]))
    assert (trial["steps"], trial["restarts"], trial["repeated_steps"]) == (20, 0, 0)
    assert trial["mean_step_time_s"] == pytest.approx(importer.trials(logs.bare(RUN))[0]["mean_step_time_s"], abs=2e-4)


@pytest.mark.parametrize("options", [(), ("--separate",)])
def test_metrics_that_maxtext_split_over_files_are_joined_by_folder(importer, options):
    for run in runs(2):
        records = logs.metrics_records(run.but(step_s=4 + run.seed))
        for first in (0, 5, 10, 15):
            name = f"out/{run.seed}/metrics/metrics_step_{first:06}_to_step_{first + 4:06}.txt"
            importer.write(name, logs.json_lines(records[first : first + 5]))
    trials = importer.json("out", *options)["variants"][0]["trials"]
    assert [(trial["steps"], round(trial["mean_step_time_s"], 1)) for trial in trials] == [(20, 4), (20, 5)]


BROKEN_OFF = RUN.but(steps=range(13), last_lines=CRASH)
RESUMED = RUN.but(seed=1, steps=range(10, 20), start=MARCH + 300)


@pytest.mark.parametrize(
    "contents",
    [
        (logs.bare(BROKEN_OFF, RESUMED),),
        (logs.abseil(BROKEN_OFF, RESUMED),),
        (logs.abseil(RESUMED), logs.abseil(BROKEN_OFF)),
        (logs.cloud_json(BROKEN_OFF, BROKEN_OFF.but(host=1), RESUMED, RESUMED.but(host=1)),),
        (logs.kubectl(BROKEN_OFF, RESUMED, timestamps=False),),
        (logs.abseil(BROKEN_OFF, RESUMED), logs.metrics_file(BROKEN_OFF) + logs.metrics_file(RESUMED)),
    ],
    ids=["plain", "with times", "--previous", "new pods", "new pods with no times", "with its metrics"],
)
def test_a_restart_from_a_checkpoint_is_the_same_trial_with_a_new_warm_up(importer, contents):
    variant = importer.variant(*contents)
    [trial] = variant["trials"]
    assert (trial["state"], trial["steps"], trial["restarts"], trial["repeated_steps"]) == ("succeeded", 20, 1, 3)
    assert trial["mean_step_time_s"] == pytest.approx(4, rel=0.01)
    assert "restarts" in [caveat["kind"] for caveat in variant["caveats"]]


@pytest.mark.parametrize("save", [logs.bare, logs.abseil])
def test_a_restart_from_the_first_step_is_the_same_trial(importer, save):
    [trial] = importer.trials(save(BROKEN_OFF, RUN.but(seed=1, start=MARCH + 300)))
    assert (trial["state"], trial["restarts"]) == ("succeeded", 1)


@pytest.mark.parametrize("steps", [8, 500])
def test_a_log_may_be_shorter_or_longer_than_the_recipe(importer, steps):
    variant = importer.variant(logs.kubectl(RUN.but(steps=range(steps))))
    assert [(trial["state"], trial["steps"]) for trial in variant["trials"]] == [("succeeded", steps)]
    assert [caveat["kind"] for caveat in variant["caveats"]] == ["not_interleaved"]


def test_epochs_are_not_trials(importer):
    importer.recipe(trainer="command", command=["train"], params={}, steps=10)
    lines = [f"completed step: {step % 10}, seconds: 1.0, loss: {logs.loss(step)}\n" for step in range(30)]
    assert [trial["steps"] for trial in importer.trials("".join(lines))] == [30]


@pytest.mark.parametrize(
    ("last_lines", "state", "kind"),
    [
        (CRASH, "failed", "exit"),
        (("XPK End: today", "EXIT_CODE=137"), "failed", "exit"),
        ((*CRASH[:2], "RuntimeError: RESOURCE_EXHAUSTED: out of hbm"), "failed", "out_of_memory"),
        (("completed step: 12, seconds: 4.000, total_weights: 1, loss: nan",), "invalid", "loss_not_finite"),
        ((*CRASH, "EXIT_CODE=0"), "succeeded", None),
        (("EXIT_CODE=143",), "succeeded", None),
    ],
)
def test_the_end_of_a_log_says_how_the_trial_ended(importer, last_lines, state, kind):
    content = logs.kubectl(RUN.but(steps=range(12), last_lines=last_lines))
    [trial] = importer.trials(content, status=0 if state == "succeeded" else 1)
    assert (trial["state"], trial["cause"] and trial["cause"]["kind"]) == (state, kind)


def test_another_hosts_error_is_the_cause(importer):
    [trial] = importer.trials(logs.kubectl(RUN.but(steps=range(13)), BROKEN_OFF.but(host=1)), status=1)
    assert trial["cause"]["message"] == "llama-a-slice-job-0-1-00000 failed. Its last error: ValueError: bad shard"


@pytest.mark.parametrize("save", [logs.cloud_json, logs.cloud_csv, logs.kubectl, logs.bare])
def test_several_workloads_in_one_file_must_be_chosen(importer, save):
    [name] = importer.files(save(RUN, RUN.but(name="llama-b", seed=1, step_s=5), RUN.but(name="gemma", seed=2)))
    refusal = importer.refusal(name)
    assert all(words in refusal for words in ("holds 3 workloads", "llama-a", "llama-b", "gemma", "--workload"))
    assert "No workload with steps matches mistral" in importer.refusal(name, "--workload", "mistral")
    trials = importer.json(name, "--workload", "llama-*")["variants"][0]["trials"]
    assert [(trial["workload"], round(trial["step_time_s"])) for trial in trials] == [("llama-a", 4), ("llama-b", 5)]


def test_steps_with_no_seconds_are_timed_by_their_lines(importer):
    importer.recipe(trainer="command", command=["train"], params={}, step_pattern=r"step: (?P<step>\d+)")
    assert "--timestamps" in importer.refusal(*importer.files(logs.bare(RUN)))
    [trial] = importer.trials(logs.kubectl(RUN), logs.kubectl(OTHER_HOST))
    assert trial["mean_step_time_s"] == pytest.approx(4, rel=0.01)


def test_a_program_with_no_steps_is_measured_by_its_metric(importer):
    metrics = {"bandwidth": {"pattern": r"busbw=(?P<value>[\d.]+)", "better": "higher"}}
    importer.cli.recipe(command=["bench"], metrics=metrics, compare_by="bandwidth")
    trials = importer.trials("busbw=90\nbusbw=110\n", "busbw=120\n", "busbw=120\n")
    assert [trial["metrics"] for trial in trials] == [{"bandwidth": 100}, {"bandwidth": 120}]
