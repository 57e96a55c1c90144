"""`workload create` and `workload create-pathways`: one JobSet for any command, which outlives the client."""

import contextlib
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from benchmarks.cli.base import Command, print_json, say
from benchmarks.cli.options import Options, recipe_options
from benchmarks.cli.printing import print_manifests
from benchmarks.cli.progress import Messages
from benchmarks.compat.xpk.defaults import explaining_defaults, headless_advice, storage_layers
from benchmarks.compat.xpk.options import (
    appending_layers,
    create_options,
    creation_layers,
    mcjax_options,
    pathways_options,
    target_options,
    workload_request,
)
from benchmarks.compat.xpk.shell_command import with_shell_command
from benchmarks.compat.xpk.shell_exports import find_export
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.planning.trials import RunIdentity, Trial, workload_for
from benchmarks.runs.preparing import prepare
from benchmarks.runs.snapshots import taken_archive, with_snapshots
from benchmarks.runs.users import current_user
from benchmarks.spec.layers import Layer, merged
from benchmarks.text import counted
from runner.hardware.accelerators import find_accelerator
from runner.jobset import jobset
from runner.workload import Fact, Framework, Workload

_XPK_LABEL = "xpk.google.com/workload"
_EITHER_OR = (
    ("tpu_type", "device_type"),
    ("docker_image", "base_docker_image"),
    ("docker_image", "script_dir"),
    ("spot", "on_demand"),
    ("spot", "reservation"),
    ("on_demand", "reservation"),
    ("headless", "command"),
)


@click.command(cls=Command)
@create_options
@mcjax_options
@recipe_options
@target_options
def create(**options: Any) -> None:
    """Run a command on every host of some slices.

    \b
    Example:
      slicebench workload create --cluster my-gke --workload try-1 --tpu-type v6e-256 --docker-image IMAGE \\
        --command 'python3 train.py' --add-xla-flag=--xla_tpu_scoped_vmem_limit_kib=98304
    """
    _create(options, "mcjax")


@click.command("create-pathways", cls=Command)
@create_options
@pathways_options
@recipe_options
@target_options
def create_pathways(**options: Any) -> None:
    """Run a command once, with Pathways to drive the slices.

    \b
    Example:
      slicebench workload create-pathways --cluster my-gke --workload try-1 --tpu-type v6e-256 --num-slices 2 \\
        --docker-image IMAGE --command 'python3 train.py' --add-xla-flag worker:--megascale_grpc_num_channels=32
    """
    _create(options, "pathways")


def _create(options: Options, framework: Framework) -> None:
    request = _request(_checked(options), framework)
    plan = prepare(request, Messages())
    if len(plan.variants) > 1:
        raise InputError("A workload is one JobSet, and these settings have a matrix. Use `slicebench run`.")
    settings = plan.variants[0].settings
    if settings.duration or settings.disruptions:
        raise InputError("No client watches a workload. For `duration` or `disruptions`, use `slicebench soak`.")
    cluster = settings.cluster
    if not (cluster.is_named or options["dry_run"]):
        raise InputError("Name the cluster with --cluster, --context, --kubeconfig or --on-cluster.")
    _warn_of_unread_flags(options["command"] or "", request, framework)
    mounts = storage_layers(cluster, options["storage"], options["dry_run"])
    if additions := [*mounts, *appending_layers(options, settings)]:
        plan = with_snapshots(make_plan(replace(request, overrides=[*request.overrides, *additions])))

    workload = _workload(plan, options)
    manifest = jobset(workload)
    if file := options["output_manifest_file"]:
        try:
            with Path(file).open("w", encoding="utf-8") as opened, contextlib.redirect_stdout(opened):
                print_manifests([manifest], as_json=False)
        except OSError as error:
            raise InputError(f"Cannot write {file}: {error.strerror}.") from None
    if options["dry_run"]:
        if workload.source:
            from benchmarks.runs.start import dry_run_notes

            say("\n".join(dry_run_notes(plan)))
        print_manifests([manifest], options["as_json"])
    else:
        with explaining_defaults():
            _submit(workload, options["as_json"])


def _checked(options: Options) -> Options:
    for pair in _EITHER_OR:
        if all(options.get(name) for name in pair):
            first, second = (f"--{name.replace('_', '-')}" for name in pair)
            raise InputError(f"{first} and {second} do not go together. Give one of them.")
    if not (options["command"] or "").strip() and not options.get("headless"):
        raise InputError("Say what to run with --command.")
    if options.get("mtc_enabled") and not options["ramdisk_directory"]:
        raise InputError("--mtc-enabled needs --ramdisk-directory.")
    if not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", options["workload"]):
        raise InputError(
            f"--workload {options['workload']!r} must be lower-case letters, digits and dashes, with a letter first."
        )
    counts = {options["num_slices"], options.get("num_nodes")} - {None, 1}
    if len(counts) > 1:
        raise InputError("--num-slices and --num-nodes both count hosts on GPUs and Trainium. Give one of them.")
    named = options["tpu_type"] or options["device_type"]
    if (options.get("num_nodes") or 1) != 1 and named and find_accelerator(named).platform in ("tpu", "cpu"):
        raise InputError(f"--num-nodes is for GPUs and Trainium. For {named}, use --num-slices.")
    # Scripts give one of the two as 1, which must not overrule the other.
    return {**options, **dict.fromkeys(("num_slices", "num_nodes"), counts.pop())} if counts else options


def _request(options: Options, framework: Framework) -> Request:
    ours = Layer({"trainer": "command", "framework": framework}, "slicebench workload")
    request = workload_request(options, [ours, *creation_layers(options)])
    said = merged(layer.data for layer in (*request.layers, *request.overrides))
    if "accelerator" not in said:
        raise InputError("Name the accelerator with --tpu-type or --device-type.")
    if framework == "pathways" and find_accelerator(str(said["accelerator"])).platform != "tpu":
        raise InputError(f"Pathways runs on TPUs, not on {said['accelerator']}. Use `slicebench workload create`.")
    if options.get("headless"):
        return request
    if options["base_docker_image"] or not said.get("image"):
        defaults = {"image": "python:3.10", "source": "." if any(Path().iterdir()) else None}
        request = replace(request, layers=[Layer(defaults, "--base-docker-image"), *request.layers])
        say("Note: no image is built. The cluster pulls the base image, and the folder is sent to it as `source`.")
    return with_shell_command(request, options["command"], framework == "pathways")


def _warn_of_unread_flags(command: str, request: Request, framework: Framework) -> None:
    if framework == "pathways" and find_export(command, "LIBTPU_INIT_ARGS"):
        say("Warning: --command sets LIBTPU_INIT_ARGS, which Pathways does not read. Use --add-xla-flag for its flags.")
    elif framework == "mcjax" and request.edits and (script := re.search(r"[\w./-]+\.sh\b", command)):
        say(
            f"Warning: if {script[0]} sets LIBTPU_INIT_ARGS or XLA_FLAGS, that shadows the flag edits. It was not read."
        )


def _workload(plan: Plan, options: Options) -> Workload:
    name = options["workload"]
    run = RunIdentity(id=name, name=plan.name, user=current_user(), output_dir="/tmp/slicebench", local=False)
    workload = workload_for(run, Trial(plan.variants[0], 1), plan.secrets)
    if workload.accelerator.platform == "gpu":  # commands that were written for xpk add the port themselves
        trainer = workload.program("trainer")
        env = {"JAX_COORDINATOR_ADDRESS": Fact.COORDINATOR_HOST, **trainer.env}
        workload = replace(workload, programs={"trainer": replace(trainer, env=env)})
    return replace(workload, ttl_s=options["ttl_seconds_after_finished"], labels={**workload.labels, _XPK_LABEL: name})


def _submit(workload: Workload, as_json: bool) -> None:
    from runner.kubernetes import KubernetesBackend

    name, cluster = workload.name, workload.cluster
    with contextlib.closing(KubernetesBackend(cluster, archives=taken_archive)) as backend:
        api = backend.api
        where = [*(("--kubeconfig", cluster.kubeconfig) if cluster.kubeconfig else ()), "--context", api.context]
        target = shlex.join([name, *where, "--namespace", api.namespace])
        for warning in backend.check([workload]):
            say(f"Warning: {warning}")
        found = api.find(api.path("jobsets", name))
        if found and "deletionTimestamp" not in found["metadata"]:
            raise InputError(
                f"There is a workload {name} already. Use another name, or: slicebench workload delete {target}"
            )
        uid = backend.submit(workload)
    if as_json:
        print_json({"workload": name, "namespace": api.namespace, "context": api.context, "uid": uid})
    else:
        click.echo(f"Created {name}, which asks for {counted(workload.chips, 'chip')}.")
    if workload.pathways.headless:
        say(headless_advice(name, api.namespace))
    else:
        say(f"Follow it with: slicebench workload logs {target} --follow")
