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
    """Return a request that runs the command under bash. With no flag edits, the command stays as it was written."""
    exports = _exports_to_edit(request, command, on_pathways)
    for export in exports:
        if export.value is None and _removes_flags_from(request, export.variable):
            raise _shadowed(export)

    exported_flags = {export.variable: export.value for export in exports if export.value}
    own_flags = Layer({"role_env": {"trainer": exported_flags}}, "--command")
    request = replace(request, overrides=[*request.overrides, own_flags])
    if not exports:
        return _running(request, command)

    edited_flags = make_plan(_running(request, command)).variants[0].flags.env("trainer")
    # Going from the end keeps the earlier positions in the command valid.
    for export in sorted(exports, key=lambda export: export.span, reverse=True):
        if export.value is not None:
            command = export.rewritten(command, edited_flags.get(export.variable, ""))
        elif export.variable in edited_flags:
            raise _shadowed(export)
    return _running(request, command)


def _exports_to_edit(request: Request, command: str, on_pathways: bool) -> list[Export]:
    has_edits = request.edits or any(list(edits_in(layer)) for layer in request.all_layers)
    if not has_edits:
        return []
    exports = []
    for variable in VARIABLES:
        if on_pathways and variable == "LIBTPU_INIT_ARGS":
            continue  # Pathways does not read it.
        if export := find_export(command, variable):
            exports.append(export)
    return exports


def _removes_flags_from(request: Request, variable: str) -> bool:
    for edit in request.edits:
        is_removal = edit.action in ("remove", "remove_bundle")
        is_same_compiler = (edit.channel == "NEURON_CC_FLAGS") == (variable == "NEURON_CC_FLAGS")
        if is_removal and is_same_compiler and edit.role in (None, "trainer"):
            return True
    return False


def _running(request: Request, command: str) -> Request:
    return replace(request, overrides=[*request.overrides, Layer({"command": ["bash", "-c", command]}, "--command")])


def _shadowed(export: Export) -> InputError:
    return InputError(
        f"--command sets {export.variable} in a way that only running it would tell, so it would shadow the flags "
        f"that are given or removed elsewhere. Export it once, as plain text, or move it to --env {export.variable}=..."
    )
