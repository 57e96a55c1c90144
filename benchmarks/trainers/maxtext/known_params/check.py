"""Find the params that MaxText would refuse, wherever a variant gives them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from benchmarks.spec.recipe import Settings
from benchmarks.trainers.base import ParamCheck, ParamProblem
from benchmarks.trainers.maxtext.known_params import values
from benchmarks.trainers.maxtext.known_params.files import Checkout, ConfigFiles, find_checkout, read_config_files
from benchmarks.trainers.maxtext.known_params.rules import LAYOUT_PARAMS, rules, set_by_models, version
from benchmarks.trainers.maxtext.pathways import is_on

_PRE_TRAINING = re.compile(r"(src\.)?maxtext\.(trainers\.pre_train\.)?train(_compile)?", re.IGNORECASE)
_VARIABLE_PREFIX = "M_"
_ALWAYS_ARGUMENTS = ("run_name", "base_output_directory", "steps")
_EXPERT_AXES = ("ici_expert_parallelism", "dcn_expert_parallelism")
_OWN_AXES = ("override_logical_axis_rules", "logical_axis_rules", "custom_mesh_and_rule")


class _Given(NamedTuple):
    place: str
    """The param as the user would look for it, such as params.steps."""
    name: str
    value: Any


def check_params(settings: Settings) -> ParamCheck:
    """Check the params of the recipe, of its config file, and of MaxText's M_ variables."""
    checkout = find_checkout(settings)
    files = read_config_files(settings)
    variables = _params_in_variables(settings)
    from_variables = [given for given in variables if given.name in rules()]
    from_recipe = [
        _Given(f"params.{name}", name, value) for name, value in values.with_sections_opened(settings.params)
    ]
    all_given = [*_params_in_files(files, settings), *from_recipe, *from_variables]

    final_values = {given.name: given.value for given in all_given}
    attention = final_values.get("attention", "autoselected")
    if settings.hardware.platform != "tpu" or attention not in ("flash", "autoselected"):
        all_given = [given for given in all_given if given.name not in LAYOUT_PARAMS]

    problems = list(_refusals(all_given, checkout))
    problems += _problems_of_variables(variables, settings)
    if not (checkout or files.unread or final_values.get("override_model_config")):
        problems += _clashes_with_model(settings.params)
    if not (checkout or files.unread):
        problems += _random_routing_without_experts(final_values)
    doubt = None if checkout else _why_it_may_have_other_params(settings, files)
    if doubt:
        problems = [problem._replace(message=f"{problem.message} {doubt}", is_certain=False) for problem in problems]

    summary = f"checked against {values.authority(checkout)}"
    if files.unread:
        summary += f", without those in {files.unread}, which is not on this machine or is not valid YAML"
    has_params_elsewhere = bool(files.params_by_file or files.unread or from_variables)
    return ParamCheck(summary, tuple(problems), has_params_elsewhere)


def _params_in_files(files: ConfigFiles, settings: Settings) -> Iterator[_Given]:
    """A value that the recipe or another file overrides never reaches MaxText's checks."""
    overridden = {*_ALWAYS_ARGUMENTS, *settings.params}
    for path, params in files.params_by_file.items():
        for name, value in values.with_sections_opened(params):
            refers_to_another_param = "${" in str(value)
            if name not in overridden and not refers_to_another_param:
                yield _Given(f"{path}: {name}", name, value)
            overridden.add(name)


def _params_in_variables(settings: Settings) -> list[_Given]:
    given = []
    for variable, value in settings.env_of("trainer").items():
        if variable.startswith(_VARIABLE_PREFIX) and variable.isupper() and isinstance(value, str):
            given.append(_Given(f"env.{variable}", variable.removeprefix(_VARIABLE_PREFIX).lower(), value))
    return given


def _refusals(all_given: list[_Given], checkout: Checkout | None) -> Iterator[ParamProblem]:
    for given in all_given:
        refusal = values.refusal_of(given.name, given.value, checkout)
        if refusal is None:
            continue
        message = f"{given.place}: {refusal.reason}"
        if refusal.other_versions:
            message += f" It is for MaxText {refusal.other_versions}."
        yield ParamProblem(given.name, message, is_certain=not refusal.other_versions)


def _problems_of_variables(variables: list[_Given], settings: Settings) -> Iterator[ParamProblem]:
    for given in variables:
        if given.name in settings.params or given.name in _ALWAYS_ARGUMENTS:
            message = f"{given.place}: MaxText refuses it, as {given.name} is on its command line too. Leave it out."
            yield ParamProblem(given.name, message, is_certain=True)
        elif given.name not in rules():
            # The variable may well be for another program, unless its name is nearly a param's.
            hint = values.nearest_name(given.name, None)
            if hint:
                message = f"{given.place}: MaxText {version()} has no param {given.name}, and ignores this.{hint}"
                yield ParamProblem(given.name, message, is_certain=False)


def _clashes_with_model(params: Mapping[str, Any]) -> Iterator[ParamProblem]:
    model_name = str(params.get("model_name"))
    for name, models_value in set_by_models().get(model_name, {}).items():
        value = params.get(name, models_value)
        if value != models_value and not values.is_unknown_here(value):
            message = (
                f"params.{name}: MaxText {version()} refuses {values.shown(value)}, as {model_name} sets it to "
                f"{values.shown(models_value)}. To change the model, set params.override_model_config to true."
            )
            yield ParamProblem(name, message, is_certain=True)


def _random_routing_without_experts(given: Mapping[str, Any]) -> Iterator[ParamProblem]:
    """Published configs for mixtures of experts have this combination, which older versions take."""
    params = {**set_by_models().get(str(given.get("model_name")), {}), **given}
    has_own_axes = any(params.get(name) for name in _OWN_AXES)
    splits_experts = any(str(params.get(name, 1)) != "1" for name in _EXPERT_AXES)
    if is_on(params, "use_random_routing") and not has_own_axes and not splits_experts:
        message = (
            "params.use_random_routing: MaxText refuses it without expert parallelism, from 0.2.4 on. It is for older "
            "versions."
        )
        yield ParamProblem("use_random_routing", message, is_certain=False)


def _why_it_may_have_other_params(settings: Settings, files: ConfigFiles) -> str | None:
    options = settings.trainer_options
    if not _PRE_TRAINING.fullmatch(options.module):
        return f"The module {options.module} may have params of its own."
    if options.is_old_module and (files.params_by_file or files.unread):
        return "In a MaxText from before November 2025, a config file may add params of its own."
    return None
