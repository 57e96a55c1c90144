"""The plan for one shell command. Flag edits apply to the flags that the command exports, or are refused."""

from dataclasses import replace

from benchmarks.compat.xpk.shell_exports import Export, find_export
from benchmarks.errors import InputError
from benchmarks.planning.edits import edits_in
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.layers import Layer
from xla_flags.routing import VARIABLES


def with_shell_command(request: Request, command: str, on_pathways: bool) -> Request:
    """With no flags from elsewhere, the command stays as it was written."""
    edits = [*(edit for layer in (*request.layers, *request.overrides) for edit in edits_in(layer)), *request.edits]
    variables = [name for name in VARIABLES if edits and not (on_pathways and name == "LIBTPU_INIT_ARGS")]
    exports = [export for name in variables if (export := find_export(command, name))]
    for export in exports:
        for_neuron = export.variable == "NEURON_CC_FLAGS"
        removals = (it for it in request.edits if it.action.startswith("remove") and it.role in (None, "trainer"))
        if export.value is None and any((it.channel == "NEURON_CC_FLAGS") == for_neuron for it in removals):
            raise _shadowed(export)

    own = Layer({"role_env": {"trainer": {it.variable: it.value for it in exports if it.value}}}, "--command")
    request = replace(request, overrides=[*request.overrides, own])
    if exports:
        variant = make_plan(_running(request, command)).variants[0]
        wanted = variant.flags.env("trainer")
        for export in sorted(exports, key=lambda it: it.span, reverse=True):
            if export.value is not None:
                command = export.rewritten(command, wanted.get(export.variable, ""))
            elif export.variable in wanted:
                raise _shadowed(export)
    return _running(request, command)


def _running(request: Request, command: str) -> Request:
    return replace(request, overrides=[*request.overrides, Layer({"command": ["bash", "-c", command]}, "--command")])


def _shadowed(export: Export) -> InputError:
    return InputError(
        f"--command sets {export.variable} in a way that only running it would tell, so it would shadow the flags "
        f"that are given or removed elsewhere. Export it once, as plain text, or move it to --env {export.variable}=..."
    )
