"""A schedule that 0.1.0 made goes on under this checkout's supervisor and command line."""

import json
import urllib.parse
import urllib.request

from tests.released.stores import RELEASE, files_in, schedule_objects
from tests.system.cluster.testbed.images import push

NAME = "scheduled"
KEY = "scheduled-ilj6"
OLD_RUNS = {f"{KEY}-29972548", f"{KEY}-29972549"}
OLD_STORE = "gs://example-bucket/store"
PATIENCE_S = 400


def upload_store(cluster, bucket):
    body = json.dumps({"name": bucket}).encode()
    urllib.request.urlopen(f"{cluster.gcs_endpoint}/storage/v1/b", body).close()
    for name, content in files_in(RELEASE / "schedule-store").items():
        query = urllib.parse.urlencode({"uploadType": "media", "name": f"store/{name}"})
        urllib.request.urlopen(f"{cluster.gcs_endpoint}/upload/storage/v1/b/{bucket}/o?{query}", content).close()


def download(cluster, bucket, name):
    quoted = urllib.parse.quote(f"store/{name}", safe="")
    with urllib.request.urlopen(f"{cluster.gcs_endpoint}/storage/v1/b/{bucket}/o/{quoted}?alt=media") as reply:
        return json.load(reply)


def stored_chunks(cluster, bucket, run):
    query = urllib.parse.urlencode({"prefix": f"store/runs/{run}/trials/"})
    with urllib.request.urlopen(f"{cluster.gcs_endpoint}/storage/v1/b/{bucket}/o?{query}") as reply:
        names = [item["name"].removeprefix("store/") for item in json.load(reply)["items"]]
    return [download(cluster, bucket, name) for name in names if "/chunks/" in name]


def cursor_fields(chunks):
    fields = set()
    for chunk in chunks:
        fields.update(chunk.get("cursor") or {})
    return fields


def adapted_objects(namespace, image, store):
    """Returns the frozen objects with another namespace, supervisor's image and store."""
    objects = json.loads(json.dumps(schedule_objects()).replace(OLD_STORE, store))
    for manifest in objects.values():
        manifest["metadata"]["namespace"] = namespace
    objects["RoleBinding"]["subjects"][0]["namespace"] = namespace

    record = json.loads(objects["ConfigMap"]["data"]["run.json"])
    record["variants"][0]["settings"]["cluster"]["namespace"] = namespace
    objects["ConfigMap"]["data"]["run.json"] = json.dumps(record)

    pod = objects["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]
    pod["spec"]["containers"][0]["image"] = image
    return objects


def create(cluster, manifest):
    """Creates the object without the fields that its first cluster gave it, and returns its new UID."""
    manifest.pop("status", None)
    for field in ("uid", "resourceVersion", "generation", "creationTimestamp"):
        manifest["metadata"].pop(field, None)
    return cluster.kubectl("create", "-f", "-", "-o", "jsonpath={.metadata.uid}", stdin=json.dumps(manifest))


def test_a_schedule_of_the_first_release_is_triggered_updated_and_deleted(cli, cluster, namespace, pod_pythonpath):
    store = f"gs://{namespace}/store"
    upload_store(cluster, namespace)
    image = f"localhost/{namespace}:supervisor"
    push(image, f"PYTHONPATH={pod_pythonpath}")

    # The CronJob was frozen while suspended, so no tick starts by the clock.
    objects = adapted_objects(namespace, image, store)
    owner_uid = create(cluster, objects.pop("CronJob"))
    for part in objects.values():
        part["metadata"]["ownerReferences"][0]["uid"] = owner_uid
        create(cluster, part)

    def schedule(*words):
        return cli.json("schedule", *words, f"--kubeconfig={cluster.kubeconfig}", f"--namespace={namespace}")

    def listed():
        [overview] = schedule("list")["schedules"]
        return overview

    expected = {"schedule": NAME, "recipe": NAME, "cron": "* * * * *", "suspended": True, "store": store}
    assert expected.items() <= listed().items()

    started = schedule("trigger", NAME)
    run = started["run"]
    assert run.startswith(f"{KEY}-")
    cluster.wait_for("the end of its Job", lambda: listed()["last_job"] != "running", PATIENCE_S)
    supervisor_log = cluster.kubectl("logs", "-n", namespace, f"job/{started['job']}")
    assert listed()["last_job"] == "succeeded", supervisor_log
    assert listed()["last_run"] == run

    [variant] = cli.json("show", run, "--store", store)["variants"]
    assert variant["flags"] == {"trainer": ["--xla_idle=1"]}
    assert [(trial["state"], trial["steps"]) for trial in variant["trials"]] == [("succeeded", 4)]
    assert download(cluster, namespace, f"schedules/{KEY}/turns/00000003.json")["run"] == run
    history = cli.json("history", NAME, "--gate", "--store", store)
    assert {row["run"] for row in history["runs"]} == {*OLD_RUNS, run}

    # The back end ignores a cursor's unknown fields, so a renamed one would be lost in silence when a run is resumed.
    old_chunks = [json.loads(path.read_text()) for path in RELEASE.glob("schedule-store/runs/*/trials/*/chunks/*")]
    assert cursor_fields(old_chunks)
    assert cursor_fields(old_chunks) <= cursor_fields(stored_chunks(cluster, namespace, run))

    recipe = cli.recipe(name=NAME, image=cluster.image, command=["true"])
    assert expected.items() <= schedule("update", NAME, recipe, "--no-probe").items()
    assert listed()["last_run"] == run
    assert f"--schedule={KEY}" in cluster.kubectl("get", "cronjob", NAME, "-n", namespace, "-ojson")

    def objects_left():
        kinds = "cronjobs,jobs,jobsets,roles,rolebindings,configmaps,serviceaccounts"
        ours = "app.kubernetes.io/managed-by=slicebench"
        return cluster.kubectl("get", kinds, "-n", namespace, "-l", ours, "-o", "name").split()

    assert objects_left()
    assert schedule("delete", NAME)["unfinished_runs"] == []
    cluster.wait_for("its parts to go", lambda: not objects_left(), PATIENCE_S)
