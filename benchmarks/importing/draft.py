"""A recipe while it is being read from a launch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from benchmarks.listener import Listener
from benchmarks.spec.layers import Layer, is_reference, key_path, nested


@dataclass
class Draft(Listener):
    """It keeps the notes and the warnings too, since they may be shown only once their secrets are masked."""

    tool: str = ""
    """What starts the launch, such as `xpk workload create`. It is empty for a command that is run as it is."""
    keys: dict[str, Any] = field(default_factory=dict)
    """The recipe's keys. Their text may still hold gaps."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The tool's defaults for the recipe's `cluster`. The site's config file wins over these."""
    command: str | None = None
    """The shell text that each host runs."""
    left_open: dict[str, str] = field(default_factory=dict)
    """The values with gaps that were kept out of `keys`, each by the entry of `needs` that stands for it."""
    needs: dict[str, str] = field(default_factory=dict)
    """What a run needs and no --var can give, each with its explanation."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        self.notes.append(message)

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def add(self, keys: Mapping[str, Any]) -> None:
        """Add keys. Maps merge, lists are joined, and any other value replaces the earlier one."""
        _merge_into(self.keys, keys)

    def add_layers(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            self.add(layer.data)

    def set(self, key: str, value: Any) -> None:
        """Add one value by its dotted key, unless it is None or empty."""
        if value not in (None, "", [], {}, ()):
            self.add(nested(key_path(key), value))

    @property
    def is_pathways(self) -> bool:
        return self.keys.get("framework") == "pathways"


def _merge_into(keys: dict[str, Any], later: Mapping[str, Any]) -> None:
    for key, value in later.items():
        earlier = keys.get(key)
        if isinstance(value, Mapping) and value and not is_reference(value):
            if not isinstance(earlier, dict):
                keys[key] = {}
            _merge_into(keys[key], value)
        elif isinstance(value, list) and isinstance(earlier, list):
            keys[key] = [*earlier, *value]
        else:
            keys[key] = value
