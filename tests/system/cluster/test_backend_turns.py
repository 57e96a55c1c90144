"""Turns on hosts with two trainers each, which no recipe can ask of the test cluster's nodes."""

from dataclasses import replace

import pytest

from runner.events import Exited, Output
from runner.turns.combining import combined
from runner.turns.splitting import Splitter, TurnEnded
from runner.workload import Fact
from tests.runner.contract import Story
from tests.system.cluster.test_backend_contract import OnCluster


@pytest.mark.alone  # Exclusive placement keeps every other JobSet's pods off the nodes.
class TestTurns(OnCluster):
    def test_all_eight_trainers_of_two_slices_go_on_after_one_has_crashed(self, cluster, backend, make, host_dir):
        def turn(script):
            where = {"volumes": [{"path": "/out", "host_path": str(host_dir)}]}
            job = make(script, where, accelerator="v6e-8", containers_per_host=2, slices=2)
            trainer = job.program("trainer")
            return replace(job, programs={"trainer": replace(trainer, env={**trainer.env, "RANK": Fact.RANK})})

        turns = [turn("[ $RANK = 5 ] && exit 7; sleep 600"), turn("touch /out/$RANK")]
        story = Story(backend).start(combined(turns[0].name, turns, 600))
        assert story.outcome == "succeeded"
        splitter = Splitter(story.name, turns)
        events = [event for output in story.of(Output) for _, event in splitter.take(output)]
        assert [it.ended.outcome for it in events if isinstance(it, TurnEnded)] == ["failed", "succeeded"]
        assert [(it.source, it.exit_code) for it in events if isinstance(it, Exited)] == [("trainer-5", 7)]
        assert sorted(int(file.name) for file in host_dir.iterdir()) == list(range(8))
        backend.release(story.name)
        cluster.wait_for("its pods to go", lambda: not backend.api.list(backend.api.path("pods"))[0])
