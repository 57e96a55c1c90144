"""A trainer finds out that its output bucket is missing only once it holds the chips. These checks find out first."""

import re

from google.api_core import exceptions as statuses
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from runner.errors import Unreachable
from runner.names import region_of

_BUCKET_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]")
_SHORT_WAITS = {"retry": DEFAULT_RETRY.with_timeout(5), "timeout": (5, 20)}


def require_bucket(name: str, project: str | None, listener: Listener) -> None:
    """Refuse a bucket that is missing. Only the pods need to reach it, so failing to check is a warning."""
    try:
        exists = _exists(name, project, listener)
    except Unreachable as error:
        listener.warn(f"{error} If it is missing, the trainer fails once it holds the chips.")
        return
    if not exists:
        raise InputError(f"There is no bucket gs://{name}. Make it, or set `output_dir` to another.")


def require_cache_bucket(name: str, project: str | None, listener: Listener) -> None:
    """Refuse a bucket of `compile_cache` that is missing. JAX would only warn, and compile in every trial."""
    try:
        exists = _exists(name, project, listener, "compile cache's")
    except Unreachable as error:
        listener.warn(f"{error} If it is missing, no compile is saved.")
        return
    if not exists:
        raise InputError(f"There is no bucket gs://{name}. Make it, or set `compile_cache` to another.")


def ensure_bucket(name: str, project: str | None, zone: str | None, listener: Listener) -> None:
    """Make the bucket in the zone's region, if it is missing."""
    if _exists(name, project, listener):
        return
    if not (project and zone):
        raise InputError(f"There is no bucket gs://{name}. Give --project and --zone to have it made, or make it.")
    region = region_of(zone)
    try:
        Client(project=project).create_bucket(name, project=project, location=region, **_SHORT_WAITS)
    except statuses.Conflict:
        return  # Another run has just made it.
    except statuses.ClientError as error:
        raise InputError(
            f"There is no bucket gs://{name}, and it cannot be made: {error.message}. Set `output_dir` to another."
        ) from None
    except (GoogleAuthError, statuses.GoogleAPIError, OSError) as error:
        raise Unreachable(f"Cannot make the output bucket gs://{name}: {error}") from None
    listener.say(f"Made the output bucket gs://{name}, in {region}.")


def _exists(name: str, project: str | None, listener: Listener, purpose: str = "output") -> bool:
    if not _BUCKET_NAME.fullmatch(name):
        raise InputError(f"gs://{name} is not a bucket's name. Set `output_dir` to gs://BUCKET/FOLDER.")
    try:
        return Client(project=project).lookup_bucket(name, **_SHORT_WAITS) is not None
    except statuses.Forbidden:
        # The pods write with an identity of their own, so this need not stop the run.
        listener.warn(f"gs://{name} exists, but you may not read it. Be sure that the pods may write to it.")
        return True
    except GoogleAuthError as error:
        raise Unreachable(
            f"Cannot check the {purpose} bucket gs://{name}: {error} Run `gcloud auth application-default login`."
        ) from None
    except (statuses.GoogleAPIError, OSError) as error:
        raise Unreachable(f"Cannot check the {purpose} bucket gs://{name}: {error}") from None
