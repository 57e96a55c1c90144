"""What `delete` and `prune` promise of every kind of store. A subclass gives the fixture `place`."""

import contextlib
import itertools

import pytest

from benchmarks.store.lease import Lease
from benchmarks.store.runs import Store, open_objects
from tests.support.stored_runs import store_run


class Killed(BaseException):
    """Stands for the death of the process, which no handler of errors sees."""


@contextlib.contextmanager
def killed_at_removal(place, number):
    """Die instead of the removal with this number, counted from 0."""
    kind = type(open_objects(place))
    counter = itertools.count()
    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for name in ("delete", "delete_all"):

            def remove(objects, key, really_remove=getattr(kind, name)):  # noqa: B008
                if next(counter) == number:
                    raise Killed
                really_remove(objects, key)

            patch.setattr(kind, name, remove)
        yield


class RemovalContract:
    @pytest.fixture
    def store(self, place, monkeypatch):
        monkeypatch.setenv("SLICEBENCH_STORE", place)
        return Store(place)

    def test_a_deleted_run_is_gone_and_its_neighbours_are_whole(self, cli, store):
        for run_id in ("r1", "r10", "r1.a"):
            store_run(store, run_id, repeats=2)
        neighbour = cli.json("show", "r10")
        size = store.objects.size("runs/r1")
        (removal,) = cli.json("delete", "r1", "latest", "--dry-run")["runs"][:1]
        assert (removal["bytes"], removal["trials"], removal["removed"]) == (size, 2, False)
        assert size > 1000
        assert [run["removed"] for run in cli.json("delete", "r1", "latest", "--yes")["runs"]] == [True, True]
        assert store.run_ids() == ["r10"]
        assert cli.json("show", "r10") == neighbour

    def test_a_run_whose_lease_is_held_is_not_touched(self, cli, store):
        run = store_run(store, "r")
        with Lease(run):
            assert "is live: process" in cli.refusal("delete", "r", "--yes")
            assert "is live" in cli.json("prune", "--older-than=1d", "--yes")["left_alone"][0]
        assert list(run.trial(run.trial_ids()[0]).chunks())

    def test_a_killed_deletion_leaves_the_whole_run_or_none_and_can_be_finished(self, cli, store, place):
        for number in itertools.count():
            store_run(store, "r", repeats=2)
            whole = cli.json("show", "r")
            with killed_at_removal(place, number):
                cli("delete", "r", "--yes")
            if not store.run_ids():
                break
            if store.find("r"):
                assert cli.json("show", "r") == whole
            else:
                assert cli.json("list")["runs"] == []
                assert "only partly deleted" in cli.refusal("run", cli.fake_recipe(), "--run-id=r")
            cli("delete", "r", "--yes")
            assert store.run_ids() == []
        assert number > 3

    def test_pruning_removes_only_chunks_and_can_be_finished_after_a_kill(self, cli, store, place):
        run = store_run(store, "r", repeats=2)
        whole = cli.json("show", "r")
        with killed_at_removal(place, 1):
            cli("prune", "--older-than=30d", "--yes")
        assert cli.json("show", "r") == whole
        assert [removal["trials"] for removal in cli.json("prune", "--older-than=30d", "--yes")["runs"]] == [1]
        for trial in map(run.trial, run.trial_ids()):
            assert store.objects.names(trial.key) == ["pruned.json", "summary.json"]
        assert cli.json("show", "r") == whole
        assert cli.json("prune", "--older-than=30d")["runs"] == []
