"""An adaptive experiment on the real cluster."""

TRAINER = """
import os, sys
if "--xla_bad=1" in os.environ.get("XLA_FLAGS", ""):
    sys.exit(7)
for step in range(4):
    print(f"completed step: {step}, seconds: 0.5")
"""


def test_bisection_finds_the_flag_and_leaves_nothing_behind(cli, cluster, namespace):
    recipe = cli.recipe(
        command=["python", "-S", "-c", TRAINER],
        image=cluster.image,
        cluster={"kubeconfig": str(cluster.kubeconfig), "namespace": namespace},
        xla_flags={"add": ["--xla_bad=1", "--xla_good=1"]},
    )
    result = cli.json("flags", "bisect", recipe)
    assert result["culprits"] == ["--xla_bad=1"]
    [culprit] = (variant for variant in result["variants"] if variant["name"] == "flags 1")
    assert [trial["cause"]["exit_code"] for trial in culprit["trials"]] == [7, 7, 7]
    cluster.wait_for("its pods to go", lambda: not cluster.core.list_namespaced_pod(namespace).items)
