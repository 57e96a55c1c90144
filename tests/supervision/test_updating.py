"""What `schedule update` keeps and lists. tests/system/cluster runs it against a real API server."""

import contextlib
import copy
import json

import pytest

from benchmarks.cli import schedule
from benchmarks.supervision import schedules
from benchmarks.supervision.updating import _changes_for
from tests.supervision.test_manifests import planned, pod_of

FLAG = "--add-xla-flag=--xla_cpu_enable_fast_math=true"


def test_what_an_administrator_added_to_the_container_stays_and_our_old_secrets_go(cli):
    current = planned(cli, env={"HF_TOKEN": "hf_0123456789"})["CronJob"]
    pod = pod_of(current)
    (container,) = pod["containers"]
    proxy = {"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "site", "key": "proxy"}}}
    container["env"].append(proxy)
    container["resources"] = {"requests": {"memory": "4Gi"}}
    container["volumeMounts"].append({"name": "ca", "mountPath": "/ca"})
    pod["volumes"].append({"name": "ca", "configMap": {"name": "ca"}})
    pod["containers"].append({"name": "mesh"})

    wanted = planned(cli, "--supervisor-image=newer")["CronJob"]
    expected = copy.deepcopy(pod_of(wanted))
    expected["containers"][0]["env"].append(proxy)
    expected["containers"][0]["resources"] = container["resources"]
    expected["containers"][0]["volumeMounts"].append(container["volumeMounts"][-1])
    expected["volumes"].append(pod["volumes"][-1])
    expected["containers"].append({"name": "mesh"})
    assert pod_of(_changes_for(current, wanted)) == {**expected, "imagePullSecrets": None}


class OneSchedule:
    """Stands for the API of a namespace that holds these objects."""

    def __init__(self, objects):
        self.objects = objects

    def path(self, *words):
        return words

    def find(self, path):
        return self.objects["ConfigMap"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--set=name=renamed"], "fast_math"),
        (["--set=matrix.env.A=[1, 2]"], "fast_math"),
        ([FLAG, "--cron=@daily"], "--cron was 0 2 * * *, and is now @daily"),
        ([FLAG, "--supervisor-service-account=ours"], "account was slicebench-nightly, and is now ours"),
    ],
)
def test_every_change_is_listed(cli, monkeypatch, options, words):
    api = OneSchedule(planned(cli, FLAG, "--supervisor-image=ours"))
    monkeypatch.setattr(schedule, "_connected", lambda cluster: contextlib.nullcontext(api))
    monkeypatch.setattr(schedules, "find_schedule", lambda api, name: schedules.Schedule(api, api.objects["CronJob"]))
    updated = cli("schedule", "update", "nightly", "recipe.yaml", "--context=c", "--dry-run", "--json", *options)
    assert words in updated.stderr.partition("The update changes:")[2]
    assert json.loads(updated.stdout)["items"]
