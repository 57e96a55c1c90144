"""A real cluster behind a faulty connection."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from runner.errors import Unreachable
from runner.events import LEAD, Ended, Exited, Gap, Interrupted, Outage, Unreadable, Waiting
from tests.runner.contract import FOR_EVER, Story
from tests.system.cluster import proxy as faults
from tests.system.cluster.test_backend_contract import OnCluster

STEPS = [f"step {number}" for number in range(100)]
COUNT = "for i in $(seq 0 99); do echo step $i; sleep 0.03; done"
LOG = r"GET .*/log\?"


class TestFaults(OnCluster):
    @pytest.fixture
    def proxy(self, tmp_path):
        with closing(faults.Proxy(tmp_path)) as proxy:
            yield proxy

    @pytest.fixture
    def backend(self, connect, site, proxy):
        return connect(site.model_copy(update={"kubeconfig": str(proxy.kubeconfig)}), patience_s=10, silence_s=3)

    def test_a_throttled_and_then_lost_create_makes_one_jobset(self, backend, make, proxy):
        throttled, busy = faults.refuse(429, "TooManyRequests", {"Retry-After": "1"}), faults.refuse(409, "Conflict")
        proxy.inject("POST", throttled, faults.refuse(500, "InternalError"), busy, faults.lose_reply)
        uid = backend.submit(make("true"))
        (found,), _ = backend.api.list(backend.api.path("jobsets"))
        assert found["metadata"]["uid"] == uid
        first, second, *rest = proxy.seen("POST")
        assert second - first >= 1 and len(rest) == 3

    @pytest.mark.parametrize("fault", [faults.expire, faults.go_silent])
    def test_a_dead_watch_is_replaced_from_a_new_list(self, backend, make, proxy, fault):
        proxy.inject(r"jobsets\?watch", fault, fault)
        proxy.inject(r"pods\?watch", fault, fault)
        story = Story(backend).start(make("echo done"))
        assert (story.outcome, story.lines()) == ("succeeded", ["done"])
        assert len(proxy.seen(r"jobsets\?labelSelector")) > 1

    def test_a_rotated_token_is_read_again_and_a_revoked_one_is_an_error(self, backend, make, proxy):
        story = Story(backend).start(make(COUNT))
        for token, line in (("second", "step 10"), ("third", "step 50")):
            story.until_line(line)
            proxy.rotate_token(token)
            proxy.cut()
        assert (story.outcome, story.lines()) == ("succeeded", STEPS)
        proxy.token = "known to nobody"
        with pytest.raises(Unreachable, match="refuses our credentials"):
            backend.submit(make("true"))

    @pytest.mark.parametrize("code", [401, 403])
    def test_a_lasting_refusal_ends_following_and_loses_nothing(self, backend, connect, make, proxy, code):
        job = make(FOR_EVER)
        story = Story(backend).start(job).until_line("ready")
        proxy.inject("GET", *[faults.refuse(code, "Forbidden")] * 5000)
        proxy.cut()
        with pytest.raises(Unreachable, match="Log in again" if code == 401 else "Forbidden"):
            story.to_the_end()
        later = Story(connect()).follow(job, story.uid, story.cursor)
        later.backend.stop(job.name)
        assert (later.outcome, later.lines(), proxy.seen("DELETE|PATCH")) == ("stopped", [], [])

    def test_cut_and_silent_logs_give_each_line_once(self, backend, make, proxy):
        cuts = faults.cut_after(b"step 4"), faults.cut_after(b"step 6", cleanly=True), faults.cut_after(b"step 42")
        proxy.inject(LOG, *cuts, faults.go_silent, faults.refuse(500, "InternalError"))
        story = Story(backend).start(make(COUNT))
        assert (story.outcome, story.lines(), story.of(Gap), proxy.faults) == ("succeeded", STEPS, [], [])

    def test_lines_that_rotation_took_are_a_gap(self, backend, make, proxy):
        proxy.inject(LOG, faults.cut_after(b"step 50"), faults.rotate_before(b"step 61"))
        story = Story(backend).start(make(COUNT))
        assert (story.outcome, story.lines()) == ("succeeded", STEPS[:50] + STEPS[61:])
        assert len(story.of(Gap)) == 1

    def test_a_log_that_is_gone_leaves_a_gap_and_the_termination_message(self, backend, make, proxy):
        proxy.inject(LOG, *[faults.refuse(404, "NotFound")] * 100)
        story = Story(backend).start(make("echo out of memory; exit 9"))
        assert (story.outcome, story.exits, len(story.of(Gap))) == ("failed", [(0, LEAD, 9)], 1)
        assert story.of(Exited)[0].tail == ("out of memory",)

    @pytest.mark.parametrize("code", [500, 403])
    def test_a_finished_pods_log_is_waited_for(self, backend, make, proxy, monkeypatch, code):
        monkeypatch.setattr("runner.kubernetes.logs._LEAVING_PATIENCE_S", 0)
        monkeypatch.setattr(backend.api, "patience_s", 120)
        proxy.inject(LOG, *[faults.refuse(code, "No agent available")] * 5000)
        story = Story(backend).start(make("echo done"))
        story.until(lambda: len(proxy.seen(f"{LOG}(?!.*follow)")) > (12 if code == 500 else 3) or story.of(Ended))
        proxy.faults.clear()
        assert (story.outcome, story.lines(), story.of(Gap)) == ("succeeded", ["done"], [])
        assert ["No agent" in (event.reason or "") for event in story.of(Unreadable)] == [True, False]

    @pytest.mark.parametrize(("code", "words"), [(500, "out of reach"), (403, "No agent")])
    def test_a_log_that_stays_out_of_reach_is_left_for_later(
        self, backend, connect, make, proxy, monkeypatch, code, words
    ):
        monkeypatch.setattr("runner.kubernetes.logs._STAYING_PATIENCE_S", 1 if code == 500 else 600)
        proxy.inject(LOG, *[faults.refuse(code, "No agent available")] * 5000)
        job = make("echo done")
        story = Story(backend).start(job)
        with pytest.raises(Unreachable, match=words):
            story.to_the_end()
        later = Story(connect()).follow(job, story.uid, story.cursor)
        assert (later.outcome, later.lines(), later.of(Gap)) == ("succeeded", ["done"], [])

    def test_a_stop_ends_the_wait_for_a_log(self, backend, make, proxy, monkeypatch):
        monkeypatch.setattr("runner.kubernetes.logs._LEAVING_PATIENCE_S", 0)
        proxy.inject(LOG, *[faults.refuse(500, "No agent available")] * 5000)
        story = Story(backend).start(make("echo done"))
        jobset = backend.api.path("jobsets", story.name)
        story.until(lambda: backend.api.find(jobset).get("status", {}).get("terminalState"))
        backend.stop(story.name)
        assert (story.outcome, len(story.of(Gap))) == ("succeeded", 1)

    def test_a_pod_that_is_stuck_leaving_is_no_excuse(self, backend, make, proxy):
        proxy.inject(LOG, *[faults.refuse(500, "no route to host")] * 5000)
        story = Story(backend).start(make(f"trap '' TERM; {FOR_EVER}", grace_s=40, fatal_exit_codes=(7,)))
        story.until(lambda: story.of(Unreadable))
        assert backend.disrupt(story.name, "trainer", "delete_pod")
        story.until(lambda: story.of(Unreadable)[-1].reason is None, timeout_s=30)

    def test_a_silent_trainers_log_is_not_unreadable(self, backend, make):
        story = Story(backend).start(make("sleep 8"))
        assert (story.outcome, story.of(Unreadable)) == ("succeeded", [])

    def test_a_finish_during_an_outage_loses_nothing(self, backend, connect, make, proxy):
        job = make(COUNT)
        story = Story(backend).start(job).until_line("step 5")
        with proxy.outage():
            story.until(lambda: story.of(Outage))
            assert Story(connect()).follow(job, story.uid).outcome == "succeeded"
            assert not story.of(Ended)
        assert (story.outcome, story.lines(), story.of(Gap)) == ("succeeded", STEPS, [])
        assert [bool(event.reason) for event in story.of(Outage)] == [True, False]
        assert not proxy.seen("DELETE|PATCH")

    def test_a_restart_during_an_outage_is_a_gap(self, backend, connect, make, proxy):
        job = make(FOR_EVER, max_restarts=1)
        story = Story(backend).start(job).until_line("ready")
        with proxy.outage():
            other = Story(connect()).follow(job, story.uid).until_line("ready")
            other.backend.disrupt(job.name, "trainer", "kill")
            other.until_line("ready", attempt=1)
        story.until_line("ready", attempt=1)
        assert [(type(event), event.attempt) for event in story.of((Gap, Interrupted))] == [(Gap, 0), (Interrupted, 0)]

    def test_many_workloads_share_three_watches(self, connect, site, make, proxy, make_queue):
        backend = connect(site.model_copy(update={"kubeconfig": str(proxy.kubeconfig)}), silence_s=300)
        where = {"queue": make_queue(cpu=0), "resources": {"trainer": {"cpu": 1}}}
        jobs, story = [make("true", where) for _ in range(20)], Story(backend)
        with ThreadPoolExecutor(16) as threads:
            for job, uid in zip(jobs, threads.map(backend.submit, jobs), strict=True):
                story.follow(job, uid)
        story.until(lambda: len({event.workload for event in story.of(Waiting)}) == len(jobs))
        assert len(proxy.seen("watch=true")) == 3

    def test_a_stop_lasts_for_a_user_who_may_not_change_kueues_workloads(self, backend, make, proxy, make_queue):
        proxy.inject("PATCH .*/workloads/", *[faults.refuse(403, "Forbidden")] * 20)
        story = Story(backend).start(make(FOR_EVER, {"queue": make_queue()})).until_line("ready")
        backend.stop(story.name)
        assert story.outcome == "stopped"
        time.sleep(2)
        assert backend.api.find(backend.api.path("jobsets", story.name))["spec"]["suspend"]

    def test_the_real_api_server_dies_in_mid_run(self, connect, make, api_outage):
        story = Story(connect()).start(make(COUNT)).until_line("step 5")
        with api_outage():
            story.until(lambda: story.of(Outage))
        story.until(lambda: story.of(Ended), timeout_s=180)
        assert (story.outcome, story.lines(), story.of(Gap)) == ("succeeded", STEPS, [])

    @pytest.mark.parametrize("script", [FOR_EVER, "while :; do echo ready; sleep 0.2; done"], ids=["silent", "talking"])
    def test_a_stop_ends_a_workload_whose_pod_the_controller_leaves_running(
        self, connect, make, cluster, namespace, monkeypatch, script
    ):
        monkeypatch.setattr("runner.kubernetes.tracker._OVERDUE_S", 0)
        backend = connect(silence_s=300)
        job = make(script, slices=2)
        # JobSet's controller suspends no Job while it cannot create one. This Job takes the name of the second.
        pod = {"restartPolicy": "Never", "containers": [{"name": "idle", "image": cluster.image}]}
        in_the_way = {"metadata": {"name": f"{job.name}-slice-1"}, "spec": {"suspend": True, "template": {"spec": pod}}}
        backend.api.request("POST", backend.api.path("jobs"), in_the_way)
        story = Story(backend).start(job).until_line("ready")
        backend.stop(job.name)
        assert (story.outcome, story.of(Gap)) == ("stopped", [])
        assert [pod.status.phase for pod in cluster.core.list_namespaced_pod(namespace).items] == ["Running"]
        backend.release(job.name)
        cluster.wait_for("its pod to go", lambda: not cluster.core.list_namespaced_pod(namespace).items)
