"""`notify`, through the real Apprise and a loopback server."""

import gzip
import json
import logging
import socket
import subprocess
import sys

import pytest

import benchmarks
from benchmarks.errors import InputError
from benchmarks.launching import in_pod, notifications
from benchmarks.listener import Listener
from benchmarks.runs.deleting import plan_deletions
from benchmarks.store.runs import Store
from benchmarks.supervision.manifests import JOB_NAME, JOB_UID
from runner.errors import Unreachable, WorkloadError
from tests.support.chat_server import TOKEN, chat_server

FROM_ENV = {"urls": [{"from_env": "CHAT_URL"}]}


@pytest.fixture
def chat(monkeypatch):
    with chat_server() as chat:
        monkeypatch.setenv("CHAT_URL", chat.url)
        yield chat


def nightly(cli, notify=FROM_ENV, **env):
    return cli.fake_recipe(name="nightly", notify=notify, env=env)


def stored_bytes(cli):
    files = [path for path in (cli.folder / "store").rglob("*") if path.is_file()]
    return b"".join(gzip.decompress(it.read_bytes()) if it.suffix == ".gz" else it.read_bytes() for it in files)


def test_a_failure_is_sent_once_with_its_cause_and_again_after_a_retry(cli, chat):
    command = [sys.executable, "-Sc", "raise ValueError('<b>bad</b> {0} 100%')"]
    cli("run", cli.recipe(name="nightly", command=command, notify=FROM_ENV), "--run-id=r", status=1)
    (message,) = chat.messages
    assert (message["title"], message["type"]) == ("slicebench: nightly failed (run r)", "failure")
    assert "ValueError: <b>bad</b> {0} 100%" in message["message"]
    assert "slicebench show r --store" in message["message"]
    cli("resume", "r", status=1)
    cli("run", "recipe.yaml", "--run-id=r", status=1)
    assert len(chat.messages) == 1
    cli("resume", "r", "--retry-failed", status=1)
    assert len(chat.messages) == 2


def test_only_a_regression_breaks_the_silence_of_good_runs(cli, chat):
    for _ in range(3):
        cli("run", nightly(cli))
    assert not chat.messages
    cli("run", nightly(cli, {**FROM_ENV, "when": "failure"}, STEP_SECONDS=1))
    assert not chat.messages
    assert benchmarks.run(nightly(cli, STEP_SECONDS=1), run_id="slow").ok
    assert chat.titles == ["slicebench: nightly regressed (run slow)"]
    assert cli.json("history", "nightly")["regressions"][0] in chat.messages[0]["message"]


def test_when_chooses_the_occasions(cli, chat):
    cli("run", nightly(cli, {**FROM_ENV, "when": ["regression"]}, EXIT=7), status=1)
    cli("run", nightly(cli, {**FROM_ENV, "when": []}, EXIT=7), status=1)
    cli("run", nightly(cli, EXIT=7), "--set=notify=null", status=1)
    assert not chat.messages
    cli("run", nightly(cli, {**FROM_ENV, "when": ["always"]}), "--run-id=good")
    assert chat.titles == ["slicebench: nightly finished (run good)"]
    assert "A step of" in chat.messages[0]["message"]


def test_a_message_that_is_refused_loses_nothing_and_goes_with_the_next_resume(cli, chat, monkeypatch):
    with chat_server() as other:
        monkeypatch.setenv("OTHER_URL", other.url)
        chat.status = 500
        notify = {"urls": [{"from_env": "CHAT_URL"}, {"from_env": "OTHER_URL"}], "when": "always"}
        ran = cli("run", nightly(cli, notify), "--run-id=r", "--json")
        assert json.loads(ran.stdout)["ok"]
        assert "was not sent to CHAT_URL" in ran.stderr and "500" in ran.stderr
        assert TOKEN not in ran.stderr
        chat.status = 200
        cli("resume", "r")
        assert len(chat.messages) == len(other.messages) == 1


def test_a_dead_server_a_lost_variable_or_a_crash_only_warns(cli, monkeypatch):
    with chat_server() as chat:
        monkeypatch.setenv("CHAT_URL", chat.url)
    assert "was not sent" in cli("run", nightly(cli, {**FROM_ENV, "when": "always"}), "--run-id=r").stderr

    def crash(*args, **kwargs):
        raise RuntimeError(chat.url)

    monkeypatch.setattr("apprise.Apprise.notify", crash)
    said = cli("resume", "r").stderr
    assert "RuntimeError" in said and TOKEN not in said
    monkeypatch.delenv("CHAT_URL")
    assert "CHAT_URL is not set" in cli("resume", "r").stderr


def test_a_run_is_live_while_its_message_goes_out(cli, chat, monkeypatch):
    refusals = []

    def delete_meanwhile(message, url):
        with pytest.raises(InputError) as refusal:
            plan_deletions(Store(), ["r"], Listener())
        refusals.append(str(refusal.value))

    monkeypatch.setattr(notifications, "send", delete_meanwhile)
    cli("run", nightly(cli, EXIT=7), "--run-id=r", status=1)
    assert len(refusals) == 1 and "is live" in refusals[0]


def test_a_server_that_never_ends_its_answer_does_not_keep_the_process_alive():
    script = "import sys; from benchmarks.launching import messages as m; m._PATIENCE_S = 1; "
    script += "m.send(m.Message('title', 'body', True), sys.argv[1])"
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"json://127.0.0.1:{server.getsockname()[1]}/?rto=600"
        done = subprocess.run([sys.executable, "-c", script, url], capture_output=True, text=True, timeout=60)
    assert "NotSent: The service did not finish" in done.stderr


@pytest.mark.parametrize("given", ["variable", "recipe", "option"])
def test_a_url_is_neither_stored_nor_shown(cli, chat, given, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, logger="apprise")
    notify = FROM_ENV
    options = []
    command = ["sh", "-c", 'echo "Error: cannot reach $CHAT_URL"; exit 1']
    if given != "variable":
        monkeypatch.delenv("CHAT_URL")
        command = ["false"]
    if given == "recipe":
        notify = {"urls": chat.url}
    if given == "option":
        options = [f"--set=notify.urls=[{chat.url}]"]
    monkeypatch.setattr(sys, "orig_argv", ["python", "slicebench", "run", *options])
    subprocess.run(["git", "init", "-q"], check=True)
    (cli.folder / ".gitignore").write_text("store\nstate\n")
    recipe = cli.recipe(command=command, notify=notify, source=".")

    shown = cli("run", recipe, "--run-id=r", *options, status=1).output
    shown += cli("resume", "r", "--retry-failed", status=1).output
    shown += cli("run", recipe, "--dry-run", *options).output
    shown += cli("report", "r", "-o", "-").output
    assert chat.messages
    assert TOKEN not in shown + caplog.text + json.dumps(chat.messages)
    assert TOKEN.encode() not in stored_bytes(cli)


@pytest.mark.parametrize(
    ("notify", "words"),
    [
        ({"urls": [{"from_env": "NO_SUCH_URL"}]}, "NO_SUCH_URL, which is not set"),
        ({"urls": [f"pigeon://{TOKEN}"]}, "URL number 1 of `notify`"),
        (f"slack://{TOKEN}", "It must be a map"),
        ({"url": f"slack://{TOKEN}"}, "Did you mean urls?"),
        ({"when": ["failure"]}, "names no URL"),
        ({**FROM_ENV, "when": ["failed"]}, "Did you mean failure?"),
    ],
)
def test_a_notify_that_cannot_work_is_refused_before_any_trial(cli, notify, words):
    refusal = cli.refusal("run", nightly(cli, notify))
    assert words in refusal and TOKEN not in refusal
    assert cli.json("list")["runs"] == []


def test_a_schedules_urls_go_in_its_secret(cli, chat):
    recipe = cli.fake_recipe(image="example.com/a:1", notify={"urls": [{"from_env": "CHAT_URL"}, f"{chat.url}2"]})
    where = ("--context=c", "--store=gs://bucket", "--supervisor-image=example.com/b:1")
    printed = cli("schedule", "create", recipe, "--cron=@daily", "--dry-run", "--json", *where)
    cronjob = json.loads(printed.stdout)["items"][-1]
    (container,) = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    from_secret = {it["name"] for it in container["env"] if "secretKeyRef" in it.get("valueFrom", {})}
    assert from_secret == {"CHAT_URL", "NOTIFY_WEBHOOK_URL"}
    assert TOKEN not in printed.output


@pytest.fixture
def tick(cli, chat, monkeypatch):
    """Return a function that does what the supervisor of a schedule's tick does, for a recipe that fails."""
    cli("run", nightly(cli, EXIT=7), "--run-id=r", "--store=elsewhere", status=1)
    chat.messages.clear()
    monkeypatch.setenv(JOB_NAME, "nightly-29970241")
    monkeypatch.setenv(JOB_UID, "uid")
    options = ("--store=store", "--record=elsewhere/runs/r/run.json", "--schedule=nightly")
    return lambda status: cli("schedule", "supervise", *options, status=status)


def test_a_tick_sends_one_message_however_often_its_supervisor_starts(chat, tick):
    tick(status=1)
    tick(status=1)
    assert chat.titles == ["slicebench: nightly failed (run nightly-29970241)"]


@pytest.mark.parametrize(
    ("error", "is_last_try", "status", "is_sent"),
    [(WorkloadError, False, 2, True), (Unreachable, False, 3, False), (Unreachable, True, 3, True)],
)
def test_a_supervisor_that_gives_up_says_so(chat, tick, monkeypatch, error, is_last_try, status, is_sent):
    def fail(*args):
        raise error("The queue is gone.")

    monkeypatch.setattr(in_pod.drive, "resume", fail)
    monkeypatch.setattr(in_pod, "_is_last_try", lambda record: is_last_try)
    tick(status)
    assert chat.titles == ["slicebench: nightly could not be run"] * is_sent
    assert all("The queue is gone." in message["message"] for message in chat.messages)
