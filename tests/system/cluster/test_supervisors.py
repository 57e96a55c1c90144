"""Runs that a pod drives: --in-cluster and schedules."""

import json
import re
import shutil
import time
import urllib.request

import pytest

from benchmarks.store.lease import driver_of
from benchmarks.store.runs import Store
from benchmarks.supervision.manifests import SCHEDULE_LABEL
from tests.conftest import FAKE_TRAINER
from tests.released.json_keys import with_released_keys
from tests.support.chat_server import TOKEN, chat_server
from tests.system.cluster.testbed.layout import HOST_IP

NEVER = "0 0 29 2 *"
PATIENCE_S = 400


class Site:
    """A namespace with a bucket and a shared folder."""

    def __init__(self, cli, cluster, namespace, folder):
        self.cli, self.cluster, self.namespace, self.folder = cli, cluster, namespace, folder
        self.store = f"gs://{namespace}/runs"
        self.where = (f"--kubeconfig={cluster.kubeconfig}", f"--namespace={namespace}")
        self.options = (*self.where, f"--supervisor-image={cluster.image}", f"--store={self.store}")
        body = json.dumps({"name": namespace}).encode()
        urllib.request.urlopen(f"{cluster.gcs_endpoint}/storage/v1/b", body).close()

    def recipe(self, queue=None, **keys):
        volumes = [{"path": str(self.folder), "host_path": str(self.folder)}]
        cluster = {"volumes": volumes, "queue": queue}
        return self.cli.recipe(**{"name": "nightly", "image": self.cluster.image, "cluster": cluster, **keys})

    def fake_recipe(self, queue=None, env=None, **keys):
        env = {"STARTS_FILE": str(self.folder / "starts"), **(env or {})}
        return self.recipe(queue, command=FAKE_TRAINER, env=env, **keys)

    def starts(self):
        file = self.folder / "starts"
        return file.read_text().splitlines() if file.exists() else []

    def get(self, kinds, selector="app.kubernetes.io/managed-by=slicebench"):
        return json.loads(self.cluster.kubectl("get", kinds, "-n", self.namespace, "-l", selector, "-ojson"))["items"]

    def supervisors(self, job):
        pods = self.get("pods", f"batch.kubernetes.io/job-name={job}")
        return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"])

    def logs(self, job):
        started = (it["metadata"]["name"] for it in self.supervisors(job) if it["status"]["phase"] != "Pending")
        return "".join(self.cluster.kubectl("logs", "-n", self.namespace, name) for name in started)

    def until(self, what, condition):
        self.cluster.wait_for(what, condition, PATIENCE_S)
        return condition()

    def end_of(self, job):
        def end():
            conditions = self.cluster.batch.read_namespaced_job(job, self.namespace).status.conditions or ()
            return next((it.type for it in conditions if it.type in ("Complete", "Failed")), None)

        return self.until(f"the end of {job}", end)

    def schedule(self, verb, *args):
        return with_released_keys(f"schedule {verb}", self.cli.json("schedule", verb, *args, *self.where))

    def trials(self, run_id, store=None):
        return self.cli.json("show", run_id, "--store", store or self.store)["variants"][0]["trials"]


@pytest.fixture
def site(cli, cluster, namespace, host_dir, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return Site(cli, cluster, namespace, host_dir)


def test_a_cronjob_soaks_through_a_kill_and_its_supervisors_death(site, cli, cluster):
    recipe = site.recipe(
        trainer="builtin",
        output_dir=str(site.folder),
        duration="10m",
        steps=400,
        max_restarts=1,
        checkpoints={"period": 150},
        disruptions=[{"method": "kill", "at_step": 160}],
    )
    cli("schedule", "create", recipe, "--cron=* * * * *", *site.options)
    missed = json.dumps({"status": {"lastScheduleTime": time.strftime("%FT%TZ", time.gmtime(time.time() - 90))}})
    cluster.kubectl(
        "patch", "cronjob/nightly", "-n", site.namespace, "--subresource=status", "--type=merge", "-p", missed
    )
    job = site.until("a tick", lambda: site.get("jobs", SCHEDULE_LABEL))[0]["metadata"]["name"]
    run_id = site.schedule("suspend", "nightly")["last_run"]
    site.until("the restart", lambda: "attempt 2" in site.logs(job))
    (workload,), (first,) = site.get("jobsets"), site.supervisors(job)
    assert first["spec"]["serviceAccountName"] == "slicebench-nightly"
    run = Store(site.store).open(run_id)
    argv = ("sh", "-c", '(sleep 0.5; kill -9 "$0") >/dev/null 2>&1 &', str(driver_of(run).pid))
    cluster.kubectl("exec", "-n", site.namespace, first["metadata"]["name"], "--", *argv)

    assert site.end_of(job) == "Complete", site.logs(job)
    ends = [pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] for pod in site.supervisors(job)]
    assert ends == [137, 0]
    (trial,) = site.trials(run_id)
    assert (trial["state"], trial["steps"], trial["restarts"], trial["gaps"]) == ("succeeded", 400, 1, 0)
    (stored,) = map(run.trial, run.trial_ids())
    assert stored.submission().uid == workload["metadata"]["uid"]
    steps = [step for chunk in stored.chunks() for part in chunk.steps for step in part.step]
    assert sorted(set(steps)) == list(range(400))
    assert trial["repeated_steps"] == len(steps) - 400 > 0
    assert trial["disruptions"][0]["resumed_from"] >= 150
    wall_s = trial["ended"] - trial["started"]
    assert trial["goodput"] * wall_s + sum(trial["badput_s"].values()) == pytest.approx(wall_s)
    assert min(trial["goodput"], trial["badput_s"]["recovery"], trial["badput_s"]["repeated_steps"]) > 0
    site.until("the workload's release", lambda: not site.get("jobsets"))


def test_a_told_off_supervisor_leaves_the_workload_to_its_successor(site, cli, cluster, make_queue):
    env = {"HOLD_UNTIL": str(site.folder / "go"), "SAY": {"from_env": "WORD"}, "HF_TOKEN": "hf_0123456789"}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORD", "$(open) sesame")
        recipe = site.fake_recipe(make_queue(), env, repeats=2)
        sent = cli("run", recipe, "--in-cluster", *site.options)
    run_id = sent.stdout.strip()
    job = re.search(r"The Job (\S+)", sent.stderr)[1]
    site.until("the first trial", site.starts)
    assert "is being driven" in cli.refusal("resume", run_id, "--in-cluster", *site.options[2:])
    cluster.core.delete_namespaced_pod(site.supervisors(job)[0]["metadata"]["name"], site.namespace)
    (site.folder / "go").touch()

    assert site.end_of(job) == "Complete", site.logs(job)
    assert [(it["state"], it["steps"]) for it in site.trials(run_id)] == [("succeeded", 6)] * 2
    assert len(site.starts()) == 2
    assert not cluster.batch.read_namespaced_job(job, site.namespace).status.failed
    assert "[secret]" in cli("logs", run_id, "--store", site.store).stdout
    assert "hf_0123456789" not in Store(site.store).objects.read(f"runs/{run_id}/run.json").decode()


def test_a_failed_run_fails_its_job_once_and_can_be_retried_in_the_cluster(site, cli):
    store = f"--store={site.folder / 'store'}"
    cli("schedule", "create", site.fake_recipe(env={"EXIT": 7}), f"--cron={NEVER}", *site.options, store)
    assert "exists" in cli.refusal("schedule", "create", "recipe.yaml", f"--cron={NEVER}", *site.options)
    started = site.schedule("trigger", "nightly")
    assert site.end_of(started["job"]) == "Failed"
    assert len(site.supervisors(started["job"])) == len(site.starts()) == 1
    (listed,) = site.schedule("list")["schedules"]
    assert (listed["last_run"], listed["last_job"]) == (started["run"], "failed")
    assert site.schedule("suspend", "nightly")["suspended"]
    assert not site.schedule("resume", "nightly")["suspended"]
    assert site.schedule("delete", "nightly")["unfinished_runs"] == []
    site.until("its parts' removal", lambda: not site.get("cronjobs,jobs,roles,rolebindings,configmaps,sa"))

    cli("resume", started["run"], "--in-cluster", "--retry-failed", "--no-probe", site.options[2], store)
    site.until("the retry", lambda: len(site.starts()) == 2)


def test_runs_never_overlap_and_one_that_regresses_fails_its_job(site, cli, cluster):
    def create(seconds):
        recipe = site.fake_recipe(env={"HOLD_UNTIL": str(site.folder / "go"), "STEP_SECONDS": seconds})
        cli("schedule", "create", recipe, f"--cron={NEVER}", "--no-probe", *site.options)
        return site.schedule("trigger", "nightly")

    for _ in range(3):
        cli("run", cli.fake_recipe(name="nightly"), "--store", site.store)
    first = create(0.5)
    site.until("the first run", site.starts)
    assert "never overlap" in cli.refusal("schedule", "trigger", "nightly", *site.where)
    assert site.schedule("delete", "nightly")["unfinished_runs"] == [first["run"]]
    second = create(1.0)
    site.until("the adoption", lambda: "lost its supervisor" in site.logs(second["job"]))
    cluster.kubectl("create", "job", "-n", site.namespace, "--from=cronjob/nightly", f"again-{second['job']}")
    site.until("the twin's wait", lambda: "Waiting for the lease" in site.logs(f"again-{second['job']}"))
    assert len(site.get("jobsets")) == len(site.starts()) == 1
    (site.folder / "go").touch()

    assert site.end_of(second["job"]) == site.end_of(f"again-{second['job']}") == "Failed"
    assert "Regression" in site.logs(second["job"])
    runs = cli.json("list", "--store", site.store)["runs"][3:]
    assert [(it["run"], it["succeeded"]) for it in runs] == [(first["run"], 1), (second["run"], 1)]
    assert len(site.starts()) == 2


def test_an_update_spares_the_run_that_is_going_and_later_runs_send_their_news(site, cli, cluster, monkeypatch):
    def update(recipe, *options, status=0):
        return cli("schedule", "update", "nightly", recipe, *site.where, *options, status=status)

    def parts():
        return {(it["kind"], it["metadata"]["name"]) for it in site.get("configmaps,secrets,roles,rolebindings")}

    env = {"HOLD_UNTIL": str(site.folder / "go"), "HF_TOKEN": "hf_0123456789"}
    flag = "--add-xla-flag=--xla_cpu_enable_fast_math=true"
    cli("schedule", "create", site.fake_recipe(env=env), f"--cron={NEVER}", "--no-probe", flag, *site.options)
    (original,) = site.get("cronjobs")
    first_parts = parts()
    first = site.schedule("trigger", "nightly")
    site.schedule("suspend", "nightly")
    site.until("the first run", site.starts)

    assert "may not: create jobsets" in update("recipe.yaml", "--supervisor-service-account=default", status=2).stderr
    assert "fast_math" in update("recipe.yaml", "--dry-run").stderr
    assert parts() == first_parts
    assert site.get("cronjobs")[0]["spec"]["jobTemplate"] == original["spec"]["jobTemplate"]

    with chat_server(HOST_IP) as chat:
        monkeypatch.setenv("CHAT_URL", chat.url)
        failing = site.fake_recipe(env={"EXIT": 7}, notify={"urls": [{"from_env": "CHAT_URL"}]})
        for _ in range(2):
            update(failing, "--no-probe")
        assert first_parts < parts()
        cluster.core.delete_namespaced_pod(site.supervisors(first["job"])[0]["metadata"]["name"], site.namespace)
        (site.folder / "go").touch()
        assert site.end_of(first["job"]) == "Complete", site.logs(first["job"])

        update(failing, "--no-probe")
        assert not first_parts & parts()
        retimed = cli.json("schedule", "update", "nightly", "--cron=1 0 29 2 *", *site.where)
        assert (retimed["cron"], retimed["suspended"], retimed["last_run"]) == ("1 0 29 2 *", True, first["run"])
        second = site.schedule("trigger", "nightly")
        assert site.end_of(second["job"]) == "Failed"
        assert chat.titles == [f"slicebench: nightly failed (run {second['run']})"], site.logs(second["job"])
    assert TOKEN not in site.logs(second["job"]) + json.dumps(site.get("cronjobs,configmaps"))
    assert site.get("cronjobs")[0]["metadata"]["uid"] == original["metadata"]["uid"]


def test_a_hand_made_job_with_an_old_name_is_a_new_run(site, cli, cluster):
    cli("schedule", "create", site.fake_recipe(), f"--cron={NEVER}", "--no-probe", *site.options)
    for count in (1, 2):
        cluster.kubectl("create", "job", "-n", site.namespace, "--from=cronjob/nightly", "by-hand")
        assert (site.end_of("by-hand"), len(site.starts())) == ("Complete", count)
        assert site.trials(site.schedule("list")["schedules"][0]["last_run"])
        cluster.kubectl("delete", "job", "-n", site.namespace, "by-hand")


def test_a_schedule_made_again_runs_its_new_recipe(site, cli, cluster):
    def create(word):
        recipe = site.fake_recipe(env={"SAY": word})
        cli("schedule", "create", recipe, f"--cron={NEVER}", "--no-probe", *site.options)

    create("the old recipe")
    # Like a supervisor that is slow to leave, these keep the old record in every kubelet's cache.
    (cronjob,) = site.get("cronjobs")
    spec = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    spec["containers"][0] |= {"command": ["sleep", "600"], "resources": {}}
    spec["serviceAccountName"] = "default"
    for node in (it.metadata.name for it in cluster.core.list_node().items):
        holder = {"metadata": {"name": node}, "spec": spec | {"nodeName": node}}
        cluster.core.create_namespaced_pod(site.namespace, holder)
    cluster.kubectl("wait", "--for=condition=Ready", "pods", "--all", "-n", site.namespace, f"--timeout={PATIENCE_S}s")

    site.schedule("delete", "nightly")
    create("the new recipe")
    started = site.schedule("trigger", "nightly")
    assert site.end_of(started["job"]) == "Complete", site.logs(started["job"])
    assert "the new recipe" in cli("logs", started["run"], "--store", site.store).stdout


def test_a_schedule_made_again_does_not_count_the_old_ones_jobs(site, cli, cluster):
    recipe = site.fake_recipe(env={"HOLD_UNTIL": str(site.folder / "go")})
    create = ("schedule", "create", recipe, f"--cron={NEVER}", "--no-probe", *site.options)
    cli(*create)
    old = site.schedule("trigger", "nightly")
    site.until("the first run", site.starts)

    def set_finalizers(*names):
        patch = json.dumps({"metadata": {"finalizers": names}})
        cluster.kubectl("patch", f"job/{old['job']}", "-n", site.namespace, "--type=merge", "-p", patch)

    set_finalizers("example.com/slow-collector")
    try:
        site.schedule("delete", "nightly")
        assert with_released_keys("schedule create", cli.json(*create))["last_run"] is None
        assert site.schedule("trigger", "nightly")["run"] != old["run"]
    finally:
        set_finalizers()


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("--store=gs://no-such-bucket", "no bucket no-such-bucket"),
        ("--supervisor-service-account=default", "may not: create jobsets"),
        ("--supervisor-service-account=absent", '"absent" not found'),
    ],
)
def test_a_failed_probe_says_why_and_leaves_nothing(site, cli, option, words):
    assert words in cli.refusal("schedule", "create", site.fake_recipe(), f"--cron={NEVER}", *site.options, option)
    site.until("its parts' removal", lambda: not site.get("cronjobs,jobs,roles,rolebindings,configmaps,sa"))


def test_a_schedule_runs_the_source_as_it_was_at_creation(site, cli):
    script = cli.folder / "code" / "train.py"
    script.parent.mkdir()
    shutil.copy(FAKE_TRAINER[-1], script)
    recipe = site.recipe(source="code", command=["python3", "-S", "train.py"])
    cli("schedule", "create", recipe, f"--cron={NEVER}", *site.options)
    script.unlink()
    started = site.schedule("trigger", "nightly")
    assert site.end_of(started["job"]) == "Complete", site.logs(started["job"])
    assert [it["steps"] for it in site.trials(started["run"])] == [6]


def test_cancel_removes_what_a_client_killed_during_the_probe_has_left(site, cli):
    never_starts = "--supervisor-image=localhost/slicebench:absent"
    client = cli.spawn("run", site.fake_recipe(), "--in-cluster", "--run-id=r", *site.options, never_starts)
    cli.wait_until(lambda: site.cluster.core.list_namespaced_pod(site.namespace).items, PATIENCE_S, every=0.01)
    client.kill()
    assert site.get("roles")
    assert cli.json("cancel", "r", "--store", site.store)["state"] == "cancelled"
    site.until("its parts' removal", lambda: not site.get("jobs,pods,roles,rolebindings,jobsets"))
    assert not site.starts()


def test_cancel_stops_a_schedules_run_whose_record_is_damaged(site, cli):
    store = site.folder / "store"
    recipe = site.fake_recipe(env={"HOLD_UNTIL": str(site.folder / "never")}, repeats=3, grace_period=1)
    cli("schedule", "create", recipe, f"--cron={NEVER}", "--no-probe", *site.options, f"--store={store}")
    run_id = site.schedule("trigger", "nightly")["run"]
    site.until("the first trial", site.starts)
    (store / "runs" / run_id / "run.json").write_text("")
    assert "Deleted the supervisor's Job" in cli.refusal("cancel", run_id, "--store", store)
    site.until("the end of its pods", lambda: not site.get("jobs,pods,jobsets"))
    assert len(site.starts()) == 1 and site.get("cronjobs")


def test_the_printed_cancel_frees_a_run_whose_store_is_on_a_volume_that_we_lack(site, cli, tmp_path):
    in_pods = tmp_path / "only-in-pods"
    volumes = [{"path": str(in_pods), "host_path": str(site.folder)}]
    command = ["sh", "-c", f"echo started > {in_pods}/starts; sleep 600"]
    recipe = cli.recipe(image=site.cluster.image, command=command, cluster={"volumes": volumes}, grace_period=1)
    said = cli("run", recipe, "--in-cluster", "--no-probe", *site.options, f"--store={in_pods}/runs").stderr
    site.until("the first trial", site.starts)
    cancel = re.search(r"Free the chips with: slicebench (.*)", said)[1]
    assert "Deleted the workload" in cli.refusal(*cancel.split())
    site.until("the end of its pods", lambda: not site.get("jobs,pods,jobsets"))
