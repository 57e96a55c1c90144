"""A soak on the real cluster, whose client is killed after its disruption."""

import shutil

from benchmarks.measure.tally import Tally
from benchmarks.store.runs import Store
from tests.support.scripted_trials import RESUMING_TRAINER


def test_a_kill_is_sent_once_and_recovered_from_across_two_clients(cli, cluster, namespace, host_dir):
    shutil.copy(RESUMING_TRAINER[-1], host_dir / "trainer.py")
    recipe = cli.recipe(
        command=["python", "/shared/trainer.py"],
        image=cluster.image,
        output_dir="/shared",
        steps=1500,
        cluster={
            "kubeconfig": str(cluster.kubeconfig),
            "namespace": namespace,
            "volumes": [{"path": "/shared", "host_path": str(host_dir)}],
        },
        disruptions=[{"method": "kill", "at_step": 25}],
    )
    assert "need a client" in cli.refusal("soak", recipe, "--detach")

    def marks():
        run = Store().find("soak")
        trials = [run.trial(it) for it in run.trial_ids()] if run else []
        return [mark.kind for it in trials for mark in Tally.replayed(run.record.variants[0], it).marks]

    client = cli.spawn("soak", recipe, "--run-id", "soak")
    cli.wait_until(lambda: "disrupted" in marks(), seconds=150)
    client.kill()
    client.wait()

    (trial,) = cli.json("resume", "soak")["variants"][0]["trials"]
    (disruption,) = trial["disruptions"]
    assert (trial["state"], trial["restarts"], trial["last_step"]) == ("succeeded", 1, 1499)
    assert marks() == ["disrupting", "disrupted"]
    assert (disruption["problem"], disruption["resumed_from"] % 10) == (None, 0)
    assert disruption["resumed_from"] >= 20
    assert disruption["recovered_after_s"] > 0
    assert trial["badput_s"]["recovery"] > 0
    assert 0 < trial["goodput"] < 1
