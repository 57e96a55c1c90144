"""What the real kubectl prints of a workload's pods is imported as one trial."""

import json
import urllib.request

import pytest

STEPS = 'for n in 0 1 2 3 4 5 6 7; do sleep 0.2; echo "completed step: $n, seconds: 0.2, loss: 9.$((9 - n))"; done'


def test_kubectls_logs_give_the_figures_of_the_live_run(cli, cluster, namespace, monkeypatch):
    on_cluster = {"context": cluster.context, "namespace": namespace}
    recipe = cli.recipe(
        command=["sh", "-c", STEPS], accelerator="cpu-2x1", steps=8, image=cluster.image, cluster=on_cluster
    )
    cli("run", recipe, "--detach", "--run-id", "live")
    jobset = cluster.kubectl("get", "jobsets", "-n", namespace, "-o", "name").strip()
    cluster.wait_for("its end", lambda: "Completed" in cluster.kubectl("get", jobset, "-n", namespace))
    selector = f"jobset.sigs.k8s.io/jobset-name={jobset.partition('/')[2]}"
    for name, options in {"full.log": ("--prefix", "--timestamps"), "bare.log": ()}.items():
        (cli.folder / name).write_text(cluster.kubectl("logs", "-n", namespace, "-l", selector, "--tail=-1", *options))
    [live] = cli.json("resume", "live")["variants"][0]["trials"]

    monkeypatch.setenv("STORAGE_EMULATOR_HOST", cluster.gcs_endpoint)
    urllib.request.urlopen(f"{cluster.gcs_endpoint}/storage/v1/b", json.dumps({"name": namespace}).encode()).close()
    for name in ("bare.log", "full.log"):
        [imported] = cli.json("import-logs", recipe, name, "--store", f"gs://{namespace}/store")["variants"][0][
            "trials"
        ]
        for key in ("state", "steps", "timed_steps", "mean_step_time_s", "loss", "restarts", "repeated_steps"):
            assert imported[key] == live[key]
    assert imported["workload"] == live["workload"]
    assert imported["started"] == pytest.approx(live["started"], abs=30)
