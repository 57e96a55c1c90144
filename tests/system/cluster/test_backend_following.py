"""Kueue, clients that come and go, and workloads that cannot start."""

import dataclasses
import time

import pytest

from runner.events import LEAD, Ended, Exited, Gap, Interrupted, Output, Started, Waiting
from runner.jobset import jobset
from runner.kubernetes import control, outbox
from runner.kubernetes.failures import MOST_AT_ONCE
from runner.kubernetes.objects import Pod
from runner.workload import FromSecret
from tests.runner.contract import FOR_EVER, Story
from tests.system.cluster.test_backend_contract import OnCluster

SAVES_AND_EXITS_0 = f"trap 'echo saved; exit 0' TERM; {FOR_EVER}"


def waits_for(story, text):
    return story.until(lambda: any(text in event.reason for event in story.of(Waiting)), timeout_s=45)


def pods(backend):
    return [Pod.read(source) for source in backend.api.list(backend.api.path("pods"))[0]]


def wait_for_jobset(cluster, backend, name, reached):
    def is_reached():
        found = backend.api.find(backend.api.path("jobsets", name))
        if reached(found):
            return True
        status = found.get("status", {})
        assert not status.get("terminalState"), f"The JobSet has ended in another way: {status}"
        return False

    cluster.wait_for(name, is_reached)


class TestKueue(OnCluster):
    @pytest.fixture
    def queued(self, make_queue):
        return {"queue": make_queue(cpu=2), "priority": "low", "resources": {"trainer": {"cpu": 1}}}

    @pytest.mark.parametrize("fatal_exit_codes", [(), (42,)])
    def test_a_preempted_workload_spends_no_restart_and_then_finishes(
        self, backend, connect, make, queued, host_dir, fatal_exit_codes
    ):
        where = {**queued, "volumes": [{"path": "/out", "host_path": str(host_dir)}]}
        script = f"if [ -e /out/urgent ]; then echo finished; else {FOR_EVER}; fi"
        job = make(script, where, slices=2, fatal_exit_codes=fatal_exit_codes)
        story = Story(backend).start(job).until_line("ready")
        cursor = story.cursor
        urgent = Story(connect()).start(make("touch /out/urgent", {**where, "priority": "high"}, slices=2))
        assert (urgent.outcome, story.outcome) == ("succeeded", "succeeded")
        assert (story.interruptions, story.lines(0), story.lines(1)) == ([(0, "preemption")], ["ready"], ["finished"])
        assert "Preempted" in story.of(Interrupted)[0].message
        assert not story.of((Exited, Gap))

        for start in (cursor, None):  # clients that missed it count the same attempts
            late = Story(connect()).follow(job, story.uid, start)
            assert (late.outcome, late.interruptions, late.exits) == ("succeeded", [(0, "preemption")], [])
            assert (late.lines(0), late.lines(1), [gap.attempt for gap in late.of(Gap)]) == ([], ["finished"], [0])

    def test_a_stop_lasts_and_frees_the_quota(self, backend, connect, make, queued):
        job = make(FOR_EVER, queued, slices=2)
        story = Story(backend).start(job).until_line("ready")
        behind = waits_for(Story(connect()).start(make("true", queued)), "insufficient unused quota")
        never_ran = Story(connect()).start(make("true", queued))
        never_ran.backend.stop(never_ran.name)
        connect().stop(job.name)
        assert (story.outcome, behind.outcome, never_ran.outcome) == ("stopped", "succeeded", "stopped")
        assert not story.of((Exited, Interrupted, Gap)) and not never_ran.of((Started, Gap, Interrupted))
        assert Story(connect()).follow(job, story.uid).outcome == "stopped"
        assert Story(connect()).follow(job, story.uid, story.cursor).to_the_end().events == story.of(Ended)
        assert {pod.jobset for pod in pods(backend)} == {behind.name}

    def test_kueue_ends_endless_restarts_with_no_client(self, cluster, backend, make, queued):
        job = make("exit 1", queued, time_limit_s=12, grace_s=1, max_restarts=99)
        uid = backend.submit(job)
        for reached in (lambda found: found.get("status", {}).get("restarts"), lambda found: found["spec"]["suspend"]):
            wait_for_jobset(cluster, backend, job.name, reached)
        story = Story(backend).follow(job, uid)
        assert story.outcome == "timed_out"
        assert {kind for _, kind in story.interruptions} == {"restart"}

    @pytest.mark.parametrize("with_kueue", [True, False])
    def test_the_time_limit_holds_with_no_client(self, cluster, backend, make, queued, with_kueue):
        job = make(FOR_EVER, queued if with_kueue else {}, time_limit_s=4, max_restarts=5)
        uid = backend.submit(job)
        for wanted in (1, 0):
            cluster.wait_for("its pod", lambda n=wanted: len(pods(backend)) == n)
        story = Story(backend).follow(job, uid)
        assert (story.outcome, story.exits, story.interruptions) == ("timed_out", [], [])


class TestFollowing(OnCluster):
    def test_new_clients_go_on_from_the_cursor(self, connect, make):
        job = make("for i in $(seq 0 59); do echo step $i; echo noise >&2; sleep 0.05; done; exit 7")
        uid, cursor, whole = connect().submit(job), None, Story(None)
        while not whole.of(Ended):
            story = Story(connect()).follow(job, uid, cursor)
            story.until(lambda story=story: story.of((Output, Exited, Ended))).backend.close()
            cursor, whole.events = story.cursor, whole.events + story.events
        assert [line for line in whole.lines() if line != "noise"] == [f"step {number}" for number in range(60)]
        assert (whole.lines().count("noise"), whole.exits, whole.of(Gap)) == (60, [(0, LEAD, 7)], [])
        (started,) = whole.of(Started)
        assert started.images["trainer"].startswith("sha256:")

    def test_what_ended_with_no_client_is_told_as_far_as_it_can_be(self, cluster, backend, make):
        job = make("echo last words; exit 7", max_restarts=1)
        uid = backend.submit(job)
        wait_for_jobset(cluster, backend, job.name, lambda found: found.get("status", {}).get("terminalState"))
        story = Story(backend).follow(job, uid)
        assert (story.outcome, story.interruptions, story.exits) == ("failed", [(0, "restart")], [(1, LEAD, 7)])
        assert ([gap.attempt for gap in story.of(Gap)], story.lines(1)) == ([0], ["last words"])

    def test_a_deleted_jobset_is_lost_and_its_namesake_is_left_alone(self, backend, connect, make):
        job = make(FOR_EVER)
        story = Story(backend).start(job).until_line("ready")
        backend.api.delete(backend.api.path("jobsets", job.name), story.uid)
        namesake = Story(connect()).start(job)
        assert (story.outcome, story.lines(), story.exits) == ("lost", ["ready"], [])
        backend.stop(job.name)
        backend.release(job.name)
        assert not namesake.until_line("ready").of((Ended, Exited, Interrupted))

    def test_a_suspension_by_hand_is_a_preemption(self, backend, make):
        story = Story(backend).start(make(FOR_EVER)).until_line("ready")
        path = backend.api.path("jobsets", story.name)
        backend.api.request("PATCH", path, {"spec": {"suspend": True}})
        waits_for(story, "Suspended")
        backend.api.request("PATCH", path, {"spec": {"suspend": False}})
        assert (story.until_line("ready", attempt=1).interruptions, story.exits) == ([(0, "preemption")], [])

    def test_an_evicted_pod_is_the_one_failure(self, backend, make):
        story = Story(backend).start(make(FOR_EVER, accelerator="cpu-2x1", slices=2))
        story.until(lambda: all(pod.started_at for pod in pods(backend)) and len(pods(backend)) == 4)
        (name,) = (pod.name for pod in pods(backend) if (pod.slice, pod.rank) == (1, 1))
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        backend.api.request("POST", backend.api.path("pods", name, "eviction"), eviction)
        assert (story.outcome, story.exits) == ("failed", [(0, "trainer-3", None)])
        assert story.of(Exited)[0].reason.startswith("EvictionByEvictionAPI")

    def test_a_deleted_pod_that_exits_with_0_is_restarted_under_a_failure_policy(self, backend, make):
        job = make(SAVES_AND_EXITS_0, fatal_exit_codes=(42,), max_restarts=1, grace_s=20)
        story = Story(backend).start(job).until_line("ready")
        assert backend.disrupt(job.name, "trainer", "delete_pod")
        story.until_line("ready", attempt=1)
        assert (story.lines(0), story.interruptions) == (["ready", "saved"], [(0, "restart")])

    def test_a_deleted_pod_that_its_job_counts_as_done_is_no_success(self, backend, make):
        job = make(SAVES_AND_EXITS_0, grace_s=20)
        manifest = jobset(job)
        # As when the Job's controller is slower than the pod.
        manifest["spec"]["replicatedJobs"][0]["template"]["spec"]["podReplacementPolicy"] = "Failed"
        story = Story(backend).follow(job, control.create(backend.api, manifest)).until_line("ready")
        assert backend.disrupt(job.name, "trainer", "delete_pod")
        assert (story.outcome, story.lines()) == ("failed", ["ready", "saved"])
        assert backend.api.find(backend.api.path("jobsets", job.name))["status"]["terminalState"] == "Completed"

    def test_the_time_limit_is_for_all_attempts_together(self, backend, make):
        story = Story(backend).start(make("sleep 4; exit 1", time_limit_s=10, max_restarts=9))
        assert story.outcome == "timed_out"
        assert 1 <= len(story.interruptions) <= 2

    def test_of_many_failures_a_few_are_told(self, backend, make):
        job = make("echo rank $JAX_PROCESS_ID; exit 3", slices=12)
        story = Story(backend).start(job)
        assert story.outcome == "failed"
        assert 1 <= len(story.exits) <= MOST_AT_ONCE + 1
        assert all(event.tail == (f"rank {event.source.partition('-')[2]}",) for event in story.of(Exited))

    def test_a_slow_consumer_holds_the_log_back_and_loses_none(self, cluster, backend, make, monkeypatch):
        monkeypatch.setattr(outbox, "_MOST_BYTES_HELD", 100_000)
        # containerd may drop the end of a burst that a container writes as it exits.
        story = Story(backend).start(make("seq 50000; sleep 3"))
        wait_for_jobset(cluster, backend, story.name, lambda found: found.get("status", {}).get("terminalState"))
        time.sleep(1)
        assert len(story.until(story.lines).lines()) < 10_000
        assert (story.outcome, story.lines()) == ("succeeded", [str(number + 1) for number in range(50_000)])

    def test_each_wait_has_its_reason(self, connect, make):
        no_volume = {"pod_patch": {"trainer": {"spec": {"volumes": [{"name": "shm", "secret": {"secretName": "x"}}]}}}}
        jobs = {
            "Unschedulable": make("true", {"node_selector": {"no": "such-node"}}),
            "localhost/missing": dataclasses.replace(make("true"), image="localhost/missing:1"),
            'secret "absent" not found': make("true", env={"TOKEN": FromSecret(secret="absent", key="k")}),
            "FailedMount": make("true", no_volume),
            'serviceaccount "nobody" not found': make("true", {"service_account": "nobody"}),
        }
        stories = {reason: Story(connect()).start(job) for reason, job in jobs.items()}
        for reason, story in stories.items():
            waits_for(story, reason).backend.stop(story.name)
        for story in stories.values():
            assert story.outcome == "stopped"
            assert not story.of((Started, Exited, Gap))
