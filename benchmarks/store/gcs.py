"""Keep objects in Google Cloud Storage. A call makes a few quick tries, and spool.py deals with longer outages."""

import contextlib
import http.client
import re
import time
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import requests
import urllib3
from google.api_core import exceptions as statuses
from google.auth import exceptions as auth
from google.cloud.storage import Client
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse

from benchmarks.errors import InputError
from benchmarks.store.objects import READERS, Down
from runner.errors import Unreachable

T = TypeVar("T")

_URL = re.compile(r"gs://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(/[^\r\n]*)?")
_PAUSES_S = (0.1, 0.4, 1.0)
_CONNECT_TIMEOUT_S = 5
_READ_TIMEOUT_S = 20
_PAGE = 1000
_ONCE: dict[str, Any] = {"retry": None, "timeout": (_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S)}
"""These arguments turn off the client library's own retries."""
_NETWORK_ERRORS = (OSError, http.client.HTTPException, urllib3.exceptions.HTTPError, DataCorruption, InvalidResponse)
_LOG_IN = "Run `gcloud auth application-default login`, or give the pod's service account access to the bucket."


class Bucket:
    """Keeps objects below one prefix of a bucket."""

    poll_s = 5.0

    def __init__(self, url: str, called: str = "store") -> None:
        """Messages speak of the place as the `called`."""
        match = _URL.fullmatch(url)
        if not match or {".", ".."} & set(url.split("/")):
            raise InputError(f"The {called} {url} is not a bucket's address. Write it as gs://bucket/prefix.")
        self._name = match[1]
        path = match[2] or ""
        self._prefix = "".join(f"{part}/" for part in path.split("/") if part)
        self.place = f"gs://{self._name}/{self._prefix}".rstrip("/")
        self._named = f"{called} {self.place}"
        self._opened: Any = None

    def create(self, key: str, data: bytes) -> bool:
        writer = uuid.uuid4().hex
        content_type = "application/json" if key.endswith(".json") else "application/octet-stream"
        tries = 0

        def upload() -> bool:
            nonlocal tries
            tries += 1
            blob = self._blob(key)
            blob.metadata = {"writer": writer}
            try:
                blob.upload_from_string(data, content_type, if_generation_match=0, **_ONCE)
            except statuses.PreconditionFailed:
                # The object may be from our own earlier try, whose reply was lost.
                return tries > 1 and self._writer_of(blob.name) == writer
            return True

        return self._with_retries(upload)

    def read(self, key: str) -> bytes | None:
        def download() -> bytes | None:
            blob = self._blob(key)
            with contextlib.suppress(statuses.NotFound):
                return bytes(blob.download_as_bytes(**_ONCE))
            return None

        return self._with_retries(download)

    def names(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{folder}/"

        def list_keys() -> list[str]:
            fields = "items(name),prefixes,nextPageToken"
            pages = self._bucket().list_blobs(prefix=prefix, delimiter="/", page_size=_PAGE, fields=fields, **_ONCE)
            keys = [blob.name for blob in pages]
            # The prefixes are complete only after every page has been read.
            return [*keys, *pages.prefixes]

        names = {key.removeprefix(prefix).rstrip("/") for key in self._with_retries(list_keys)}
        return sorted(name for name in names if name and not name.startswith("."))

    def delete(self, key: str) -> None:
        def delete() -> None:
            blob = self._blob(key)
            with contextlib.suppress(statuses.NotFound):
                blob.delete(**_ONCE)

        self._with_retries(delete)

    def size(self, folder: str) -> int:
        return sum(self.sizes(f"{folder}/").values())

    def size_of(self, key: str) -> int | None:
        """Return the bytes of one object, or None if there is none."""
        blob = self._with_retries(lambda: self._bucket().get_blob(self._prefix + key, **_ONCE))
        return None if blob is None else int(blob.size or 0)

    def delete_all(self, key: str) -> None:
        with ThreadPoolExecutor(READERS) as pool:
            list(pool.map(self.delete, [key, *self.sizes(f"{key}/")]))

    def is_behind_a_link(self, key: str) -> bool:
        return False

    def sizes(self, start: str = "") -> dict[str, int]:
        """Return the size of each object whose key begins with `start`, however deep it lies, by its key."""

        def list_sizes() -> dict[str, int]:
            prefix = self._prefix + start
            fields = "items(name,size),nextPageToken"
            blobs = self._bucket().list_blobs(prefix=prefix, page_size=_PAGE, fields=fields, **_ONCE)
            return {blob.name.removeprefix(self._prefix): blob.size or 0 for blob in blobs}

        return self._with_retries(list_sizes)

    def _writer_of(self, blob_name: str) -> object:
        blob = self._bucket().get_blob(blob_name, **_ONCE)
        if blob and blob.metadata:
            return blob.metadata.get("writer")
        return None

    def _blob(self, key: str) -> Any:
        return self._bucket().blob(self._prefix + key)

    def _bucket(self) -> Any:
        if self._opened is None:
            client = Client(project=None)
            if not client._http.is_mtls:
                for scheme in ("https://", "http://"):
                    client._http.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=READERS + 2))
            bucket = client.bucket(self._name)
            # A read cannot tell a missing bucket from a missing object. A listing can, and it needs rights only to
            # the objects, not to the bucket itself.
            list(bucket.list_blobs(prefix=self._prefix, max_results=1, **_ONCE))
            self._opened = bucket
        return self._opened

    def _with_retries(self, call: Callable[[], T]) -> T:
        """Make the call. Try again after a failure that may pass, unless the tries so far have been slow."""
        began = time.monotonic()
        pauses = iter(_PAUSES_S)
        while True:
            try:
                return call()
            except (statuses.GoogleAPICallError, auth.GoogleAuthError, *_NETWORK_ERRORS) as failure:
                error = self._our_error(failure)
            pause_s = next(pauses, None)
            if not isinstance(error, Down) or pause_s is None or time.monotonic() - began > _CONNECT_TIMEOUT_S:
                raise error
            time.sleep(pause_s)

    def _our_error(self, failure: Exception) -> Exception:
        """Return the error to raise for a failure of the client library. It is Down if waiting may help."""
        if isinstance(failure, auth.DefaultCredentialsError):
            return Unreachable(f"There are no Google credentials for the {self._named}. {_LOG_IN}")
        if isinstance(failure, statuses.NotFound):
            message = f"There is no bucket {self._name}. Make it with: gcloud storage buckets create gs://{self._name}"
            return InputError(message) if self._opened is None else Unreachable(message)
        if isinstance(failure, statuses.GoogleAPICallError):
            status = int(failure.code or 500)
            if status in (408, 429) or status >= 500:
                return Down(f"The {self._named} answers {status}.")
            advice = f"It needs roles/storage.objectUser. {_LOG_IN}" if status in (401, 403) else ""
            return Unreachable(f"The {self._named} refuses us with {status}: {failure.message[:400]} {advice}")
        if isinstance(failure, auth.GoogleAuthError) and not (_is_network_failure(failure) or failure.retryable):
            return Unreachable(f"The credentials for the {self._named} do not work: {failure} {_LOG_IN}")
        return Down(f"The {self._named} does not answer ({type(failure).__name__}).")


def _is_network_failure(failure: BaseException) -> bool:
    # On GKE, a token that could not be fetched is a RefreshError that was caused by a TransportError.
    return isinstance(failure, auth.TransportError) or isinstance(failure.__cause__, auth.TransportError)
