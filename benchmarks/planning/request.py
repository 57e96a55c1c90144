"""A request is a recipe together with the changes that the command line or the Python API makes to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.errors import InputError
from benchmarks.spec.layers import Layer, merged
from benchmarks.spec.recipe import Recipe
from benchmarks.spec.validation import problems_in, validated
from runner.settings import Cluster
from xla_flags import Edit

_KEYS_THAT_NAME_A_CLUSTER = {"context", "kubeconfig", "name"}


@dataclass(frozen=True)
class Request:
    layers: Sequence[Layer]
    """The site's layers, then the recipe's."""
    overrides: Sequence[Layer] = ()
    """The command line's layers. They also win over the matrix."""
    edits: Sequence[Edit] = ()
    """The command line's flag edits."""
    ab: bool = False
    """Compare each variant that the edits change with its unedited self."""
    use_site_cluster: bool = False
    exact_workload_name: bool = False
    """A run of one variant gives its first trial exactly the `workload_name`, even if that variant is on an axis."""

    @property
    def all_layers(self) -> list[Layer]:
        return [*self.layers, *self.overrides]

    def sets_key(self, key: str) -> bool:
        """Say whether the recipe or the command line gives this top-level key, as a value or as an axis."""
        for layer in self.all_layers:
            if not layer.is_site and (layer.data.get(key) or layer.map_at("matrix").get(key)):
                return True
        return False


def cluster_of(request: Request) -> Cluster:
    """Return the cluster that a request names. Its other settings are neither read nor checked."""
    layers = []
    problems = []
    for layer in request.all_layers:
        if "cluster" in layer.data:
            layers.append(layer.with_data({"cluster": layer.data["cluster"]}))
            problems += problems_in(layers[-1], Recipe)
    if problems:
        raise InputError(*problems)
    keys = merged(layer.data["cluster"] for layer in layers)
    return validated({"cluster": chosen_cluster_keys(keys, layers, request.use_site_cluster)}, Recipe).cluster


def chosen_cluster_keys(keys: Mapping[str, Any], layers: Sequence[Layer], use_site_cluster: bool) -> dict[str, Any]:
    """Return the merged `cluster` keys, without those of the site's that would name another cluster.

    The site's file never sends a run to a cluster by itself, and never overrules a cluster that is named elsewhere.
    """
    if use_site_cluster and not any(keys.get(key) for key in _KEYS_THAT_NAME_A_CLUSTER):
        raise InputError("--on-cluster is for the cluster in the site's config file, which names none. Use --context.")
    own_keys = merged(layer.map_at("cluster") for layer in layers if not layer.is_site)
    named_by = {key for key in _KEYS_THAT_NAME_A_CLUSTER if own_keys.get(key)}
    if named_by - {"kubeconfig"}:
        unwanted = {"context", "name"} - named_by
    elif named_by or use_site_cluster:
        unwanted = set()
    else:
        unwanted = _KEYS_THAT_NAME_A_CLUSTER
    return {key: value for key, value in keys.items() if key not in unwanted}
