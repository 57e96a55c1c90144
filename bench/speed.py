"""`make bench` times slicebench beside xpk and kubectl, on the test cluster. Times are medians of whole processes."""

import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.system.cluster.proxy import Proxy
from tests.system.cluster.testbed.client import Cluster

ROOT = Path(__file__).resolve().parents[1]
SLICEBENCH = str(Path(sys.executable).with_name("slicebench"))
XPK = ROOT / ".venv" / "xpk" / "bin" / "xpk"
PATHWAYS_WORKLOAD = [
    *("workload", "create-pathways", "--dry-run", "--workload", "demo", "--cluster", "c", "--project", "p"),
    *("--zone", "us-east5-b", "--tpu-type", "v6e-256", "--num-slices", "2", "--docker-image", "example.com/m:1"),
    *("--command", "python train.py"),
]
STEPS = "for n in 0 1 2; do echo completed step: $n, seconds: 1; done"


def measured(*argv):
    """Run a command, and return its wall time in seconds and its peak memory in megabytes."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        assert status == 0, errors.read().decode()
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def side_by_side(commands, rounds):
    """Return each command's median seconds and megabytes. The commands take turns, after a round that fills caches."""
    for argv in commands:
        measured(*argv)
    samples = [[] for _ in commands]
    for _ in range(rounds):
        for argv, samples_of_command in zip(commands, samples, strict=True):
            samples_of_command.append(measured(*argv))
    medians = []
    for samples_of_command in samples:
        seconds, megabytes = zip(*samples_of_command, strict=True)
        medians.append((statistics.median(seconds), statistics.median(megabytes)))
    return medians


def row(work, found, target, holds):
    print(f"| {work} | {found} | {target} | {'yes' if holds else 'NO'} |", flush=True)


def write_recipe(name, **keys):
    Path(name).write_text(json.dumps(keys))
    return name


def dry_runs():
    def of_variants(count):
        matrix = {"framework": ["mcjax", "pathways"], "slices": [1, 2, 4, 8, 16]}
        matrix["params.learning_rate"] = [n / 1e6 for n in range(1, count // 10 + 1)]
        keys = {"model": "llama3_1_8b_8192", "accelerator": "v6e-256", "image": "example.com/m:1", "matrix": matrix}
        return SLICEBENCH, "run", write_recipe(f"{count}.json", **keys), "--dry-run", "--json"

    offline = ("unshare", "--net")  # xpk sends telemetry
    commands = [(XPK, *PATHWAYS_WORKLOAD), (SLICEBENCH, *PATHWAYS_WORKLOAD), of_variants(1000)]
    (xpk, _), (one, _), (thousand, _) = side_by_side([(*offline, *argv) for argv in commands], 9)
    ((many, megabytes),) = side_by_side([of_variants(10_000)], 3)
    found = f"{one:.2f} s, {one / xpk:.2f} of xpk's {xpk:.2f} s"
    row("cold dry run of one Pathways workload", found, "at most 0.3", one <= 0.3 * xpk)
    found = f"{thousand:.2f} s, {thousand / xpk:.2f} of xpk's for one"
    row("dry run of 1,000 variants as JSON", found, "at most 1.2", thousand <= 1.2 * xpk)
    found = f"{many:.1f} s, {many / thousand:.1f} times that; {megabytes:.0f} MB"
    row("dry run of 10,000", found, "at most 12; under 500 MB", many <= 12 * thousand and megabytes < 500)


def in_new_namespace(cluster, kubeconfig, held, **keys):
    """Return a recipe and its new namespace. Held workloads wait in a queue with no quota, so they start no pods."""
    namespace = f"bench-{secrets.token_hex(4)}"
    cluster.core.create_namespace({"metadata": {"name": namespace}})
    cluster.wait_for("its service account", lambda: cluster.core.list_namespaced_service_account(namespace).items)
    site = {"kubeconfig": str(kubeconfig), "namespace": namespace}
    if held:
        cluster.create_queue(namespace, namespace, {"cpu": 0})
        site |= {"queue": namespace, "resources": {"trainer": {"cpu": 1}}}
    keys = {"command": ["sh", "-c", STEPS], "image": cluster.image, "cluster": site, **keys}
    return write_recipe(f"{namespace}.json", **keys), namespace


def remove(cluster, namespace):
    cluster.kubectl("delete", "namespace", namespace)


def submitting(cluster):
    times = {"ours": [], "kubectl": []}
    for tool in [*times] * 3:
        recipe, namespace = in_new_namespace(cluster, cluster.kubeconfig, held=True, repeats=100)
        Path("jobsets.json").write_bytes(subprocess.check_output([SLICEBENCH, "run", recipe, "--dry-run", "--json"]))
        commands = {
            "ours": (SLICEBENCH, "run", recipe, "--detach"),
            "kubectl": ("kubectl", "create", "-f", "jobsets.json"),
        }
        seconds, _ = measured(*commands[tool])
        times[tool].append(seconds)
        remove(cluster, namespace)
    ours = statistics.median(times["ours"])
    kubectl = statistics.median(times["kubectl"])
    found = f"{ours:.1f} s, {ours / kubectl:.2f} of kubectl's {kubectl:.1f} s"
    row("submitting 100 JobSets", found, "at most 0.7", ours <= 0.7 * kubectl)


def watches_for(cluster, workloads):
    proxy = Proxy(Path(tempfile.mkdtemp(dir=".")).resolve())
    recipe, namespace = in_new_namespace(
        cluster, proxy.kubeconfig, held=True, repeats=workloads, max_parallel=workloads
    )
    with subprocess.Popen([SLICEBENCH, "run", recipe], stderr=subprocess.PIPE, text=True) as client:
        waiting = set()
        while len(waiting) < workloads:
            line = client.stderr.readline()
            assert line, "the run ended"
            if "waiting" in line:
                waiting.add(line.partition(":")[0])
        client.kill()
    proxy.close()
    remove(cluster, namespace)
    return len(proxy.seen("watch=[t1]"))


def following(cluster):
    few = watches_for(cluster, 10)
    many = watches_for(cluster, 100)
    row("following 100 workloads", f"{many} watches; {few} for 10", "no more than for 10", many <= few)

    recipe, namespace = in_new_namespace(cluster, cluster.kubeconfig, held=False, repeats=6)
    watch = ("kubectl", "get", "jobsets", "-n", namespace, "--watch", "-o")
    columns = 'jsonpath={.metadata.name} {.status.terminalState}{"\\n"}'
    created = {}
    completed = {}
    with (
        subprocess.Popen([*watch, columns], stdout=subprocess.PIPE, text=True) as observer,
        subprocess.Popen([SLICEBENCH, "run", recipe], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
    ):
        while len(completed) < 6:
            name, *state = observer.stdout.readline().split()
            first_seen = completed if state else created
            first_seen.setdefault(name, time.perf_counter())
        observer.kill()
    remove(cluster, namespace)
    next_created = list(created.values())[1:]
    worst = max(sent - done for done, sent in zip(completed.values(), next_created, strict=False))
    row("from a JobSet's finish to the next one", f"{worst:.2f} s, the worst of 5", "within 1 s", worst <= 1)


def main():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"SLICEBENCH_STORE": f"{folder}/store", "XDG_CONFIG_HOME": folder, "HOME": folder}
        print("| Work | Measured | Target | Holds |\n|---|---|---|---|")
        for part in sys.argv[1:] or ("dry_runs", "submitting", "following"):
            if part == "dry_runs":
                dry_runs()
            else:
                parts_on_a_cluster = {"submitting": submitting, "following": following}
                parts_on_a_cluster[part](Cluster())


if __name__ == "__main__":
    main()
