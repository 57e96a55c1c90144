"""Logs that the kubelet really rotates, which it does at 10 MiB and looks for every 10 s."""

import re
import time

from runner.events import Gap
from tests.runner.contract import RULES, Story
from tests.system.cluster.test_backend_contract import OnCluster

BURSTS = """
import sys, time
bursts, steps, pause_s = map(int, sys.argv[1:])
time.sleep(5)  # The client connects meanwhile.
for burst in range(bursts):
    for step in range(burst * steps, (burst + 1) * steps):
        print("step", step, "." * 1000)
    time.sleep(pause_s)
print("step", bursts * steps)
"""


def numbers(story):
    """A rotation may cut a line in two."""
    matches = [re.match(r"step (\d+)( |$)", line) for line in story.lines()]
    return [int(match[1]) for match in matches if match]


class TestRotation(OnCluster):
    def bursts(self, make, *arguments):
        return make(["python", "-Sc", BURSTS, *map(str, arguments)], error_rules=RULES)

    def test_a_client_that_keeps_up_gets_every_line_of_each_burst(self, backend, make):
        story = Story(backend).start(self.bursts(make, 3, 25_000, 12))
        assert (story.outcome, story.of(Gap)) == ("succeeded", [])
        assert numbers(story) == list(range(75_001))

    def test_a_client_that_falls_behind_gets_a_gap_and_no_line_twice(self, backend, make, monkeypatch):
        monkeypatch.setattr("runner.kubernetes.drain._MOST_BYTES_HELD", 1 << 20)
        story = Story(backend).start(self.bursts(make, 5, 25_000, 11))
        story.until(story.lines)
        time.sleep(45)
        assert story.outcome == "succeeded"
        found = numbers(story)
        assert found == sorted(set(found))
        assert len(found) < 125_001 and story.of(Gap)

    def test_a_head_that_was_rotated_away_before_any_client_came_is_a_gap(self, backend, make, cluster, namespace):
        job = self.bursts(make, 1, 13_000, 13)
        uid = backend.submit(job)
        pods = cluster.core.list_namespaced_pod
        cluster.wait_for("its end", lambda: [pod for pod in pods(namespace).items if pod.status.phase == "Succeeded"])
        story = Story(backend).follow(job, uid)
        assert (story.outcome, numbers(story)[0] > 0, len(story.of(Gap))) == ("succeeded", True, 1)
