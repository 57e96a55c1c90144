"""Sends a run's trials to BigQuery, each once."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from benchmarks.errors import InputError
from benchmarks.reports.run_summary import COLUMNS, Row, rows_of
from benchmarks.store.runs import StoredRun
from runner.errors import Unreachable
from runner.names import digest

TABLE = "run_summary"
PATIENCE_S = 60.0
"""How long a request is tried again."""

_PROJECT = re.compile(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]*")
_DATASET = re.compile(r"\w{1,1024}", re.ASCII)


def check_bigquery(project: str, dataset: str) -> None:
    """Raises InputError or Unreachable unless the table can be reached and queried. Makes the table if need be."""
    with _opened(project, dataset) as table:
        table.ids_of("")


def export_to_bigquery(run: StoredRun, project: str, dataset: str) -> int:
    """Adds a row for each finished trial that has none, and returns how many that was."""
    rows = list(rows_of(run))
    with _opened(project, dataset) as table:
        for attempt in itertools.count():
            present = table.ids_of(run.record.id)
            missing = [row for row in rows if row["run_id"] not in present]
            if not missing or table.load(missing, attempt):
                break
    return len(missing)


class _Table:
    """One that exists is never altered, since other programs may write to it."""

    def __init__(self, project: str, dataset: str) -> None:
        from google.api_core.exceptions import NotFound
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        anonymous = AnonymousCredentials() if os.environ.get("BIGQUERY_EMULATOR_HOST") else None
        self._bigquery, self._client = bigquery, bigquery.Client(project, anonymous)
        self._patience: dict[str, Any] = {"retry": bigquery.DEFAULT_RETRY.with_timeout(PATIENCE_S), "timeout": 60}
        self._name = f"{project}.{dataset}.{TABLE}"
        try:
            self._table = self._client.get_table(self._name, **self._patience)
        except NotFound:
            self._client.get_dataset(f"{project}.{dataset}", **self._patience)
            table = bigquery.Table(self._name, [bigquery.SchemaField(name, kind) for name, kind in COLUMNS.items()])
            self._table = self._client.create_table(table, exists_ok=True, **self._patience)
        self._columns = {field.name for field in self._table.schema}
        required = {field.name for field in self._table.schema if field.mode == "REQUIRED"}
        if odd := sorted(({"run_id", "experiment_id"} - self._columns) | (required - COLUMNS.keys())):
            raise InputError(
                f"{self._name} is not a table of benchmark results: it differs in {', '.join(odd)}. "
                "Use another dataset."
            )

    def ids_of(self, run_id: str) -> set[str]:
        run = self._bigquery.ScalarQueryParameter("run", "STRING", run_id)
        job = self._client.query(
            f"SELECT run_id FROM `{self._name}` WHERE experiment_id = @run",
            self._bigquery.QueryJobConfig(query_parameters=[run], use_query_cache=False),
            **self._patience,
        )
        return {row["run_id"] for row in job.result(**self._patience)}

    def load(self, rows: list[Row], attempt: int) -> bool:
        """All rows or none. False if the job's id was taken: the rows give the id, so of two racers only one loads."""
        from google.api_core.exceptions import Conflict, GoogleAPICallError

        job_id = f"slicebench-{digest(self._name + ''.join(row['run_id'] for row in rows), 32)}-{attempt}"
        config = self._bigquery.LoadJobConfig(schema=self._table.schema, write_disposition="WRITE_APPEND")
        kept = [{name: value for name, value in row.items() if name in self._columns} for row in rows]
        where = {"job_id": job_id, "location": self._table.location}
        try:
            job = self._client.load_table_from_json(kept, self._table, job_config=config, timeout=60, **where)
        except Conflict:
            other = self._client.get_job(**where, **self._patience)
            with contextlib.suppress(GoogleAPICallError):  # if it failed, the next attempt loads the rows
                other.result()
            return False
        job.result()
        return True


@contextlib.contextmanager
def _opened(project: str, dataset: str) -> Iterator[_Table]:
    place = f"{project}.{dataset}"
    if not (_PROJECT.fullmatch(project) and _DATASET.fullmatch(dataset)):
        raise InputError(f"{place!r} does not name a BigQuery project and dataset, as my-project.benchmarks would.")
    from google.api_core import exceptions
    from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError, RefreshError

    try:
        yield _Table(project, dataset)
    except ImportError:
        raise InputError("BigQuery needs its client. Install it: pip install 'slicebench[bigquery]'") from None
    except (DefaultCredentialsError, RefreshError, exceptions.Unauthorized):
        raise Unreachable("BigQuery needs credentials. Run: gcloud auth application-default login") from None
    except exceptions.NotFound:
        raise InputError(f"There is no BigQuery dataset {place}. Make it: bq mk {project}:{dataset}") from None
    except exceptions.Forbidden as error:
        roles = "The export needs the roles bigquery.jobUser and bigquery.dataEditor."
        raise Unreachable(f"BigQuery refuses access to {place}: {error.message} {roles}") from None
    except (exceptions.GoogleAPIError, GoogleAuthError, OSError) as error:
        raise Unreachable(f"Cannot export to {place} in BigQuery: {error}") from None
