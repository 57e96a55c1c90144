"""Recipe modules that take MaxText's command line beside that of `slicebench run`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import click

from benchmarks.cli.base import Command, say
from benchmarks.cli.execution import execute
from benchmarks.cli.options import Options, is_in_cluster, request_from
from benchmarks.cli.run import run_options
from benchmarks.cli.soak import execute_soak, soak_options
from benchmarks.compat.maxtext_options import upstream_layers, upstream_options
from benchmarks.compat.xpk.defaults import (
    XPK_DEFAULTS,
    check_before_chips,
    delete_workloads,
    explaining_defaults,
    headless_advice,
    say_image_is_not_built,
)
from benchmarks.errors import InputError
from benchmarks.planning.plan import Plan, make_plan
from benchmarks.planning.request import Request
from benchmarks.runs.users import current_user
from benchmarks.spec.layers import Layer, merged, recipe_layers
from benchmarks.spec.recipe import Recipe
from benchmarks.store.runs import StoredRun
from runner.errors import WorkloadError
from runner.hardware.accelerators import find_accelerator
from runner.names import RECIPE_LABEL, RUN_LABEL, USER_LABEL, label_value, region_of, slug

# These would go unheeded on this machine.
_NEED_A_TPU_CLUSTER = (
    *("project", "zone", "priority", "runner", "server_image", "proxy_image", "colocated_python_image", "headless"),
    *("worker_flags", "proxy_flags", "server_flags", "selected_model_names", "workload_id", "on_cluster"),
)


def upstream_main(
    local: Recipe,
    on_cluster: Recipe,
    *,
    models: Mapping[str, str] | None = None,
    defaults: Callable[[str], Mapping[str, Any]] = lambda user: {},
    own_options: Callable[[Any], Any] = run_options,
    perform: Callable[..., None] = execute,
) -> click.Command:
    """A command that runs `local`, or with a cluster or a TPU type named, `on_cluster` laid over it.

    Each key of `on_cluster` replaces that of `local`, whose `params` are for its own trainer and are left behind.
    `models` has the default model for TPU families where it is not that of `on_cluster`, and `defaults` gives a user's
    values for options that are not given. `perform` is called as `execute` is, with its keywords.
    """
    example = f"slicebench recipe {local.name} --cluster_name my-gke --zone us-east5-b --device_type v6e-256 \\"

    @click.command(cls=Command, help=f"{local.description}\n\n\b\nExample:\n  {example}\n    --runner IMAGE --dry-run")
    @upstream_options
    @own_options
    def main(**options: Any) -> None:
        options["user"] = options["user"] or current_user()
        options |= {name: value for name, value in defaults(options["user"]).items() if options[name] is None}
        options["run_id"] = _run_id(local, options)
        for name in ("xpk_path", "skip_validation"):
            if options[name]:
                spelling = "--xpk_path" if name == "xpk_path" else "--skip-validation"
                say(f"Note: {spelling} is not needed, since slicebench does not use xpk.")
        request = _request(local, on_cluster, models or {}, options)
        if options["delete"]:
            _delete(make_plan(request), options)
        else:
            _run(request, options, perform)

    return main


def soak_main(local: Recipe, on_cluster: Recipe) -> click.Command:
    """A recipe module's command: a short soak of the builtin trainer on this machine, or `on_cluster` on TPUs."""

    def perform(request: Request, options: Options, *, before: Callable[[Plan], None], **keywords: Any) -> None:
        def announce(plan: Plan) -> None:
            if all(it.settings.trainer == "builtin" and it.accelerator.platform == "cpu" for it in plan.variants):
                say(
                    f"Note: the builtin transformer on CPUs stands in for MaxText's {on_cluster.model} on "
                    f"{on_cluster.accelerator}. For the real thing, name a cluster and an image; see --help."
                )
            before(plan)

        execute_soak(request, options, before=announce, **keywords)

    return upstream_main(local, on_cluster, own_options=soak_options, perform=perform)


def _request(local: Recipe, on_cluster: Recipe, models: Mapping[str, str], options: Options) -> Request:
    request = request_from([], options, upstream_layers(options))
    site, said = request.layers, merged(layer.data for layer in request.overrides)
    accelerator = _accelerator_in(said)
    has_cluster = any(_cluster_in(request.overrides).get(key) for key in ("name", "context", "kubeconfig"))
    if accelerator:
        on_tpu = _is_tpu(accelerator)
    else:
        on_tpu = has_cluster or _is_tpu(local.accelerator) or any(options.get(name) for name in _NEED_A_TPU_CLUSTER)

    over = on_cluster.model_dump(exclude_unset=True, mode="json") if on_tpu else {}
    if "model" in over and (family := str(accelerator or over.get("accelerator")).partition("-")[0]) in models:
        over["model"] = models[family]
    if options["headless"]:
        over |= {"model": None, "trainer": "command", "params": {}, "repeats": 1}

    below_the_site = [XPK_DEFAULTS] if on_tpu or options["cluster_name"] else []
    zone = _cluster_in([*site, *request.overrides]).get("zone")
    if isinstance(zone, str) and on_tpu and (has_cluster or options.get("on_cluster") or options["dry_run"]):
        user, region = slug(options["user"]), region_of(zone)
        below_the_site.append(Layer({"output_dir": f"gs://{user}-{region}/{user}"}, "--zone"))
    return replace(request, layers=[*below_the_site, *site, *recipe_layers(_laid_over(local, over, said))])


def _laid_over(local: Recipe, over: Mapping[str, Any], said: Mapping[str, Any]) -> Recipe:
    """Each recipe's model and params are for its own trainer, and the command line may choose yet another."""
    data = local.model_dump(exclude_unset=True, mode="json")
    chosen = said.get("trainer") or ("command" if said.get("command") else None)
    if chosen not in (None, over.get("trainer", "maxtext")):
        over = {key: value for key, value in over.items() if key not in ("model", "trainer", "params")}
    trainer = chosen or over.get("trainer") or ("maxtext" if over.get("model") or said.get("model") else None)
    if trainer not in (None, local.trainer or "builtin"):
        data.pop("params", None)
    return Recipe.model_validate({**data, **over})


def _cluster_in(layers: Sequence[Layer]) -> Mapping[str, Any]:
    cluster = merged(layer.data for layer in layers).get("cluster")
    return cluster if isinstance(cluster, dict) else {}


def _accelerator_in(said: Mapping[str, Any]) -> object:
    matrix = said.get("matrix")
    named = said.get("accelerator") or (matrix.get("accelerator") if isinstance(matrix, dict) else None)
    return named[0] if named and isinstance(named, list) else named


def _is_tpu(accelerator: object) -> bool:
    try:
        return find_accelerator(str(accelerator)).platform == "tpu"
    except WorkloadError:
        return False  # planning reports it, with every other problem


def _run_id(recipe: Recipe, options: Options) -> str | None:
    if options["temp_key"] and options["run_id"]:
        raise InputError("--temp_key and --run-id both name the run. Give one of them.")
    key = options["temp_key"] and label_value(f"{recipe.name}-{options['user']}-{options['temp_key']}")
    run_id: str | None = key or options["run_id"]
    return run_id


def _run(request: Request, options: Options, perform: Callable[..., None]) -> None:
    table = _bigquery_table(options)
    if options["runner"]:
        say_image_is_not_built(request)

    def before(plan: Plan) -> None:
        if table:
            from benchmarks.reports.bigquery import check_bigquery

            check_bigquery(*table)
        check_before_chips(plan, "--runner")

    def after(run: StoredRun) -> None:
        if table:
            from benchmarks.reports.bigquery import export_to_bigquery

            export_to_bigquery(run, *table)
            say(f"The trials are in BigQuery, in {'.'.join(table)}.")

    if options["headless"]:
        options = {**options, "detach": True}
        cluster = make_plan(request).variants[0].settings.cluster
        if not (cluster.is_named or options["dry_run"]):
            raise InputError("Pathways with no trainer needs a cluster. Name it with --cluster_name or --context.")
    with explaining_defaults():
        perform(request, options, design=_named, before=before, after=after, user=options["user"])
    if options["headless"] and not options["dry_run"]:
        say(headless_advice(options["workload_id"] or "WORKLOAD", cluster.namespace))


def _named(plan: Plan) -> tuple[Plan, None]:
    """Only a variant that is on no axis gets the very name that was asked for."""
    if len(plan.variants) > 1 or not plan.variants[0].settings.workload_name:
        return plan, None
    return replace(plan, variants=[plan.variants[0].model_copy(update={"axes": {}})]), None


def _bigquery_table(options: Options) -> tuple[str, str] | None:
    table = options["bq_db_project"], options["bq_db_dataset"]
    if not options["bq_enable"]:
        if any(table):
            say("Warning: nothing goes to BigQuery without --bq_enable=true.")
        return None
    if not all(table):
        raise InputError("--bq_enable needs both --bq_db_project and --bq_db_dataset.")
    if options.get("detach") or is_in_cluster(options) or options["headless"]:
        raise InputError(
            "--bq_enable uploads when the run ends, and this command leaves before then. Drop --bq_enable, and use "
            "`slicebench export` afterwards."
        )
    return table


def _delete(plan: Plan, options: Options) -> None:
    cluster = plan.variants[0].settings.cluster
    if not cluster.is_named:
        raise InputError("--delete needs a cluster. Name it with --cluster_name or --context.")
    from runner.kubernetes import Api
    from runner.kubernetes.listing import list_workloads

    labels = {RECIPE_LABEL: label_value(plan.name), USER_LABEL: label_value(options["user"])}
    api = Api(cluster)
    found = list_workloads(api, labels | ({RUN_LABEL: options["run_id"]} if options["run_id"] else {}))
    if name := options["workload_id"]:
        found = [it for it in found if name in (it.name, it.name.rpartition("-")[0])]
    delete_workloads(api, found, options["dry_run"], options["as_json"])
