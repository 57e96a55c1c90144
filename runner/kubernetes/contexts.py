"""Find the cluster that the user means, and load the official client's configuration for it."""

import os
import re
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config

from runner.errors import Unreachable, WorkloadError
from runner.names import region_of
from runner.settings import Cluster
from xla_flags.spelling import did_you_mean

IN_CLUSTER = "in-cluster"
"""This context stands for the service account of the pod that we run in."""

# The client does not check a kubeconfig's shape before it uses it.
_BAD_CONFIG = (config.ConfigException, yaml.YAMLError, OSError, ValueError, TypeError, AttributeError, KeyError)


def resolve_context(cluster: Cluster) -> str:
    """Return the name of the kubeconfig's context for the cluster, or raise WorkloadError."""
    if cluster.context == IN_CLUSTER:
        return IN_CLUSTER
    files = _files(cluster)
    names, current = _contexts(files)
    if cluster.name and not cluster.context:
        return _gke_context(cluster, names)
    if not names:
        raise WorkloadError(f"There is no kubeconfig with a context at {files}. Name one with --kubeconfig.")
    wanted = cluster.context or current
    if wanted not in names:
        problem = f"no context {wanted!r}.{did_you_mean(wanted, names)}" if wanted else "no current context."
        raise WorkloadError(f"The kubeconfig {files} has {problem} Choose with --context from: {', '.join(names)}.")
    return wanted


def load_configuration(cluster: Cluster, context: str) -> Any:
    """Read the credentials anew. This runs the kubeconfig's credential plugin, if it has one."""
    from google.auth.exceptions import GoogleAuthError

    configuration = client.Configuration()
    try:
        if context == IN_CLUSTER:
            config.load_incluster_config(configuration)
        else:
            config.load_kube_config(_files(cluster), context, configuration)
    except GoogleAuthError as error:
        raise Unreachable(f"There are no credentials for {context}: {error}") from None
    except _BAD_CONFIG as error:
        if context == IN_CLUSTER:
            raise WorkloadError(
                f"The context {IN_CLUSTER} works only in a pod with a service account: {error}"
            ) from None
        raise WorkloadError(f"The context {context} of {_files(cluster)} cannot be used: {error}") from None
    if configuration.host == client.Configuration().host:  # This is the client's default, which nobody asked for.
        raise WorkloadError(f"The context {context} of {_files(cluster)} names no server. Get its credentials again.")
    return configuration


def _files(cluster: Cluster) -> str:
    return cluster.kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"


def _contexts(files: str) -> tuple[list[str], str]:
    """Return the contexts' names and the current one. The client's own listing fails if there is no current one."""
    names: list[str] = []
    current = ""
    paths = [Path(file).expanduser() for file in files.split(os.pathsep) if file]
    for path in paths:
        try:
            if not path.exists():
                continue
            content = yaml.safe_load(path.read_bytes()) or {}
            names += [str(context["name"]) for context in content.get("contexts") or ()]
            current = current or str(content.get("current-context") or "")
        except _BAD_CONFIG as error:
            # A YAML error quotes the line, which may hold a credential.
            cause = error.strerror if isinstance(error, OSError) else "it is not a kubeconfig"
            raise WorkloadError(f"Cannot read {path}: {cause}. Name another with --kubeconfig.") from None
    return list(dict.fromkeys(names)), current


def _gke_context(cluster: Cluster, names: list[str]) -> str:
    """gcloud names a context gke_PROJECT_LOCATION_NAME. xpk takes a zone, but makes its clusters in the region."""
    region = cluster.zone and region_of(cluster.zone)
    for location in (cluster.zone, region):
        wanted = ("gke", cluster.project, location, cluster.name)
        pattern = "_".join(re.escape(part) if part else "[^_]+" for part in wanted)
        found = [name for name in names if re.fullmatch(pattern, name)]
        if len(found) > 1:
            raise WorkloadError(f"{' and '.join(found)} are each called {cluster.name}. Add --project and --zone.")
        if found:
            return found[0]
    raise WorkloadError(
        f"The kubeconfig has no context for the GKE cluster {cluster.name}. Get one with: gcloud container clusters "
        f"get-credentials {cluster.name} --location={region or 'LOCATION'} --project={cluster.project or 'PROJECT'}"
    )
