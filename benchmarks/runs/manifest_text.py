"""Manifests as text that `kubectl apply` takes."""

import json
from collections.abc import Sequence

import yaml

from runner.jobset import Manifest

_NO_LINE_BREAKS = 2**20


def as_json_list(manifests: Sequence[Manifest]) -> str:
    """Return a Kubernetes List with one manifest on each line."""
    lines = ",\n".join(json.dumps(manifest) for manifest in manifests)
    return f'{{"apiVersion": "v1", "kind": "List", "items": [\n{lines}\n]}}\n'


def as_yaml_documents(manifests: Sequence[Manifest]) -> str:
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=_NO_LINE_BREAKS)


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Quote what PyYAML would leave bare and Kubernetes would misread: Y as true, or 25921e05 as a number."""
        looks_like_a_number = text.lstrip("+-._")[:1].isdigit()
        is_ambiguous = text in ("y", "Y", "n", "N") or looks_like_a_number or not text.isprintable()
        node: yaml.Node = self.represent_scalar("tag:yaml.org,2002:str", text, style='"' if is_ambiguous else None)
        return node


_Dumper.add_representer(str, _Dumper.represent_text)
