"""Explains a variant's flags: who gets each, and why an edit was skipped."""

from dataclasses import asdict
from typing import Any

from benchmarks.spec.variant import Variant, target_of
from runner.jobset.pods import CONTAINERS
from xla_flags import Edit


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


def skipped_edits(variant: Variant) -> list[str]:
    """Return a line for each edit that changed nothing in this variant, with the reason."""
    return [f"`{edit}` ({edit.origin}): {_why_skipped(edit, variant)}" for edit in variant.flags.skipped]


def _why_skipped(edit: Edit, variant: Variant) -> str:
    if edit.role and edit.role not in target_of(variant.settings).roles:
        return f"this variant has no {edit.role}"
    if edit.action in ("remove", "remove_bundle"):
        return "nothing matches it here"
    return "this variant is not on Trainium"
