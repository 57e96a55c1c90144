"""This module sends a run's trials to BigQuery, and sends each only once."""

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
"""For how long a failing request is tried again."""
_REQUEST_TIMEOUT_S = 60

_PROJECT = re.compile(r"([a-z0-9.-]+:)?[a-z][a-z0-9-]*")
_DATASET = re.compile(r"\w{1,1024}", re.ASCII)


def check_bigquery(project: str, dataset: str) -> None:
    """Raise InputError or Unreachable unless the table can be reached and queried. A missing table is made."""
    with _opened(project, dataset) as table:
        table.ids_of("")


def export_to_bigquery(run: StoredRun, project: str, dataset: str) -> int:
    """Add a row for each finished trial that has none, and return the number of rows added."""
    rows = list(rows_of(run))
    with _opened(project, dataset) as table:
        for attempt in itertools.count():
            present = table.ids_of(run.record.id)
            missing = [row for row in rows if row["run_id"] not in present]
            if not missing or table.load(missing, attempt):
                break
    return len(missing)


class _Table:
    """A table that exists is never altered, since other programs may write to it."""

    def __init__(self, project: str, dataset: str) -> None:
        from google.api_core.exceptions import NotFound
        from google.auth.credentials import AnonymousCredentials
        from google.cloud import bigquery

        credentials = None
        if os.environ.get("BIGQUERY_EMULATOR_HOST"):
            credentials = AnonymousCredentials()
        self._bigquery = bigquery
        self._client = bigquery.Client(project, credentials)
        self._request_options: dict[str, Any] = {
            "retry": bigquery.DEFAULT_RETRY.with_timeout(PATIENCE_S),
            "timeout": _REQUEST_TIMEOUT_S,
        }
        self._name = f"{project}.{dataset}.{TABLE}"
        try:
            self._table = self._client.get_table(self._name, **self._request_options)
        except NotFound:
            self._client.get_dataset(f"{project}.{dataset}", **self._request_options)
            schema = [bigquery.SchemaField(name, kind) for name, kind in COLUMNS.items()]
            table = bigquery.Table(self._name, schema)
            self._table = self._client.create_table(table, exists_ok=True, **self._request_options)
        self._columns = {field.name for field in self._table.schema}
        self._check_columns()

    def _check_columns(self) -> None:
        missing = {"run_id", "experiment_id"} - self._columns
        required = {field.name for field in self._table.schema if field.mode == "REQUIRED"}
        cannot_fill = required - COLUMNS.keys()
        if missing or cannot_fill:
            names = ", ".join(sorted(missing | cannot_fill))
            raise InputError(
                f"{self._name} is not a table of benchmark results: it differs in {names}. Use another dataset."
            )

    def ids_of(self, run_id: str) -> set[str]:
        """Return the ids of the run's rows. In this table, `experiment_id` is our run and `run_id` is a trial."""
        run = self._bigquery.ScalarQueryParameter("run", "STRING", run_id)
        job = self._client.query(
            f"SELECT run_id FROM `{self._name}` WHERE experiment_id = @run",
            self._bigquery.QueryJobConfig(query_parameters=[run], use_query_cache=False),
            **self._request_options,
        )
        return {row["run_id"] for row in job.result(**self._request_options)}

    def load(self, rows: list[Row], attempt: int) -> bool:
        """Load all the rows or none, and return False if the job's id was taken.

        The id follows from the rows. So when two exports race, only one of them loads.
        """
        from google.api_core.exceptions import Conflict, GoogleAPICallError

        row_ids = "".join(row["run_id"] for row in rows)
        job_id = f"slicebench-{digest(self._name + row_ids, 32)}-{attempt}"
        location = self._table.location
        config = self._bigquery.LoadJobConfig(schema=self._table.schema, write_disposition="WRITE_APPEND")
        fitted_rows = [self._without_unknown_columns(row) for row in rows]
        try:
            job = self._client.load_table_from_json(
                fitted_rows,
                self._table,
                job_config=config,
                timeout=_REQUEST_TIMEOUT_S,
                job_id=job_id,
                location=location,
            )
        except Conflict:
            other = self._client.get_job(job_id=job_id, location=location, **self._request_options)
            with contextlib.suppress(GoogleAPICallError):  # if it failed, the next attempt loads the rows
                other.result()
            return False
        job.result()
        return True

    def _without_unknown_columns(self, row: Row) -> Row:
        return {name: value for name, value in row.items() if name in self._columns}


@contextlib.contextmanager
def _opened(project: str, dataset: str) -> Iterator[_Table]:
    """Open the table, and turn the errors of BigQuery's client into ours."""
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
