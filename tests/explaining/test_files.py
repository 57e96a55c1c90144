"""`why PROFILE` and `why PROFILE PROFILE`."""

import gzip
import os
from pathlib import Path

import pytest

import benchmarks
from tests.support.made_up_dumps import dump_with
from tests.support.made_up_profiles import Plane, as_artifact, host_plane, space, tpu_plane, training_profile


def saved(name, data=None, **parts):
    as_artifact(Path(name), training_profile(**parts) if data is None else data)
    return name


def test_one_profile_gives_its_split_its_categories_and_the_command_for_xprof(cli):
    file = saved("my logs/plugins/profile/2027/host.xplane.pb")
    expected = {"convolution fusion": 2e-3, "loop fusion": 8e-4, "all-gather": 4e-4, "copy-done": 2e-4}
    assert cli.json("why", file)["categories"] == pytest.approx(expected)
    text = cli("why", file).stdout
    assert text.startswith("A step of host.xplane.pb takes 1.000 ms, and matmul holds 50% of it.\n")
    assert text.endswith(f"\nxprof --logdir '{cli.folder}/my logs'\n")
    assert cli.json("why", "my logs")["categories"] == pytest.approx(expected)


def test_a_file_outside_xprofs_folders_gets_the_address_that_opens_it(cli):
    assert f"then visit http://localhost:8791/?session_path={cli.folder}\n" in cli("why", saved("a.xplane.pb")).stdout


def test_one_file_a_side_gives_no_interval_and_says_so(cli):
    result = cli.json("why", saved("a.xplane.pb"), saved("b.xplane.pb", collectives=300))
    (explanation,) = result["variants"]
    assert result["answer"] == (
        "A profiled step of b.xplane.pb is 0.200 ms (20.0%) longer than one of a.xplane.pb, and collectives holds "
        "0.200 ms of that (100%), but one profile gives no interval, so that could be noise."
    )
    assert explanation["part"] is None and {tuple(part["ci95"]) for part in explanation["parts"]} == {(None, None)}
    assert "No part of the step differs" in cli("why", "a.xplane.pb", "a.xplane.pb").stdout


def test_folders_of_several_runs_give_an_interval_and_files_of_several_hosts_do_not(cli):
    for number in range(3):
        for side, wait in (("a", 100), ("b", 200)):
            saved(f"runs-{side}/{number}/host.xplane.pb", input=wait + number)
            saved(f"hosts-{side}/{number}.xplane.pb", input=wait + number)
    assert benchmarks.why("runs-a", Path("runs-b")).variants[0].part == "input"
    of_hosts = benchmarks.why(Path("hosts-a"), "hosts-b")
    assert (of_hosts.variants[0].ci95, of_hosts.sides[0].devices) == ((None, None), 3)


def test_a_clients_file_with_no_ops_is_passed_beside_a_workers(cli):
    saved("both/worker.xplane.pb")
    saved("both/client.xplane.pb", space(host_plane([("train", 0, 5)])))
    assert cli.json("why", "both")["sides"][0]["step_s"] == pytest.approx(1e-3)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (training_profile(steps=1), "one_step"),
        (training_profile() + space(tpu_plane([], number=1, dropped_traces=9)), "dropped_events"),
        (
            training_profile() + space(host_plane([("train", 900 * n, 6000, {"step_num": n}) for n in range(5)])),
            "time_left_out",
        ),
    ],
    ids=["one step", "dropped", "left out"],
)
def test_a_doubtful_profile_has_a_caveat(cli, data, kind):
    assert cli.json("why", saved("a.xplane.pb", data))["answer"].endswith(f"(caveat: {kind}).")


def test_profiles_of_different_platforms_have_a_caveat(cli):
    gpu = space(Plane("/device:GPU:0").line("Stream #1", [("gemm", start, 5) for start in (0, 10, 20)]))
    assert "(caveat: unlike_profiles)" in cli.json("why", saved("a.xplane.pb"), saved("b.xplane.pb", gpu))["answer"]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.xplane.pb", training_profile()[:-40], "cut short, damaged or no profile"),
        ("a.xplane.pb", b"", "is empty"),
        ("a.xplane.pb", b"step,seconds\n1,2\n", "cut short, damaged or no profile"),
        ("a.xplane.pb", b"\x0a\x05\x12\x03abc", "cut short, damaged or no profile"),
        ("a.xplane.pb", space(host_plane([("train", 0, 5)])), "has no op of any device"),
        ("a.xplane.pb.gz", gzip.compress(training_profile()), "ends in .xplane.pb, unpacked"),
        ("a.trace.json", b'{"traceEvents": []}', "ends in .xplane.pb, unpacked"),
    ],
    ids=range(7),
)
def test_a_cut_or_foreign_file_is_refused(cli, name, data, words):
    assert words in cli.refusal("why", saved(name, data))
    assert name in cli.refusal("why", saved("good.xplane.pb"), name)


def test_a_file_past_the_limit_is_refused_unread(cli):
    os.truncate(saved("a.xplane.pb"), 10**12)
    assert "the limit is 1 GB" in cli.refusal("why", "a.xplane.pb")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.xplane.pb"], "There is no file absent.xplane.pb"),
        (["./"], "There is no file that ends in .xplane.pb below"),
        (["run-1", "run-2"], "For a run, give its id alone"),
        (["s3://bucket/a.xplane.pb"], "or gs://bucket/path"),
        (["a.xplane.pb", "--variant", "b"], "only in a run"),
        (["a.xplane.pb", "-o", "why.pdf"], "End it in one of"),
        ([""], "Give a run's id"),
    ],
)
def test_bad_arguments(cli, arguments, words):
    assert words in cli.refusal("why", *arguments)


def test_it_writes_a_page_or_markdown(cli):
    files = saved("a.xplane.pb"), saved("b.xplane.pb", input=300)
    cli("why", *files, "-o", "why.html")
    cli("why", files[0], "-o", "why.md")
    page = Path("why.html").read_text()
    assert "<svg" in page and "<h1>A profiled step of b.xplane.pb is" in page
    assert Path("why.md").read_text().startswith("### A step of a.xplane.pb takes")


def test_the_last_compile_of_the_step_is_compared_and_other_programs_are_named(cli):
    def dump(side, number, name, size):
        text = dump_with(f"%a = f32[{size}] copy(%p)", name=name)
        saved(f"{side}/module_{number:04}.{name}.cpu_after_optimizations.txt", text)

    for side, update_size in (("a", 1), ("b", 2)):
        dump(side, 1, "jit_train_step", 1000)
        dump(side, 2, "jit_train_step", 8)
        dump(side, 3, "jit_apply_update", update_size)
    assert benchmarks.why("a", "b").answer == (
        "b and a have the same optimised HLO for jit_train_step, but other dumps differ: jit_apply_update."
    )
    dump("b", 2, "jit_train_step", 9)
    assert benchmarks.why("a", "b").variants[0].program.differs


def test_much_idle_time_comes_with_a_hint_on_naming_input(cli):
    assert 'TraceAnnotation("input")' in cli("why", saved("a.xplane.pb", idle=900)).stdout
    assert "TraceAnnotation" not in cli("why", saved("b.xplane.pb", input=900)).stdout
