"""A trainer finds out that its bucket is missing only once it holds the chips. This finds out first."""

import re

from google.api_core import exceptions as statuses
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage import Client
from google.cloud.storage.retry import DEFAULT_RETRY

from benchmarks.errors import InputError
from runner.errors import Unreachable
from runner.names import region_of

_BRIEFLY = {"retry": DEFAULT_RETRY.with_timeout(5), "timeout": (5, 20)}


def ensure_bucket(name: str, project: str | None, zone: str | None) -> str | None:
    """Make the bucket if it is missing, in the zone's region. Returns what the user should be told."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{1,220}[a-z0-9]", name):
        raise InputError(f"gs://{name} is not a bucket's name. Set `output_dir` to gs://BUCKET/FOLDER.")
    try:
        client = Client(project=project)
        try:
            if client.lookup_bucket(name, **_BRIEFLY):
                return None
        except statuses.Forbidden:  # the pods write with an identity of their own
            return f"Warning: gs://{name} exists, but you may not read it. Be sure that the pods may write to it."
        return _create(client, name, project, zone and region_of(zone))
    except GoogleAuthError as error:
        raise Unreachable(
            f"Cannot check the output bucket gs://{name}: {error} Run `gcloud auth application-default login`."
        ) from None
    except (statuses.GoogleAPIError, OSError) as error:
        raise Unreachable(f"Cannot check the output bucket gs://{name}: {error}") from None


def _create(client: Client, name: str, project: str | None, region: str | None) -> str | None:
    if not (project and region):
        raise InputError(f"There is no bucket gs://{name}. Give --project and --zone to have it made, or make it.")
    try:
        client.create_bucket(name, project=project, location=region, **_BRIEFLY)
    except statuses.Conflict:  # another run has just made it
        return None
    except statuses.ClientError as error:
        raise InputError(
            f"There is no bucket gs://{name}, and it cannot be made: {error.message}. Set `output_dir` to another."
        ) from None
    return f"Made the output bucket gs://{name}, in {region}."
