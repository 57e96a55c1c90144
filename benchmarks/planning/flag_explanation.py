"""Explains a variant's flags: who gets each, and why an edit was skipped."""

import re
from dataclasses import asdict
from typing import Any

from benchmarks.planning.command_flags import shadowed_edits, warn_of_unread_flags
from benchmarks.planning.plan import Plan
from benchmarks.spec.variant import Variant, target_of
from runner.jobset.pods import CONTAINERS
from xla_flags import Edit, PlacedFlag

_SHELL_TEXT = re.compile(r"\$\(.*\)|\$\{.*\}|\$[({]|\$\w+|`.*`")


def explain_flags(variant: Variant) -> dict[str, Any]:
    """Return what `slicebench flags explain --json` prints for a variant."""
    return {
        "name": variant.name,
        "flags": [{**asdict(flag), "container": CONTAINERS[flag.role]} for flag in variant.flags.flags],
        "removed": variant.flags.removed,
        "skipped": skipped_edits(variant),
        "params": variant.settings.params,
        "param_overrides": variant.param_notes,
    }


def flag_warnings(plan: Plan) -> list[str]:
    """Return the plan's warnings, and those about the flags that its commands set."""
    warnings = list(plan.warnings)
    for variant in plan.variants:
        if variant.command_flags:
            warnings += warn_of_unread_flags(variant.command_flags, variant.settings)
            warnings += shadowed_edits(variant)
        warnings += filter(None, map(warn_of_shell_text, variant.flags.flags))
    return list(dict.fromkeys(warnings))


def warn_of_shell_text(flag: PlacedFlag) -> str | None:
    shell_text = _SHELL_TEXT.search(flag.text)
    if not shell_text:
        return None
    return (
        f"{flag.text}, set by {flag.source}, arrives as it is written: no shell expands {shell_text[0]}. Write its "
        "value."
    )


def skipped_edits(variant: Variant) -> list[str]:
    """Return a line for each edit that changed nothing in this variant, with the reason."""
    return [f"`{edit}` ({edit.origin}): {_why_skipped(edit, variant)}" for edit in variant.flags.skipped]


def _why_skipped(edit: Edit, variant: Variant) -> str:
    if edit.role and edit.role not in target_of(variant.settings).roles:
        return f"this variant has no {edit.role}"
    if edit.action in ("remove", "remove_bundle"):
        return "nothing matches it here"
    return "this variant is not on Trainium"
