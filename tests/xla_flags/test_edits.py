import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from xla_flags import BUNDLES, Bundle, Edit, FlagError, Target, find_bundle, resolve
from xla_flags.complaints import complaints

TPU, PATHWAYS, CPU = Target("tpu"), Target("tpu", pathways=True), Target("cpu")
OWN = {"one": Bundle("one", ("--xla_a=1", "--xla_b=1")), "two": Bundle("two", ("--xla_a=2", "--xla_b=1"))}


def edit(action, what, role=None):
    return Edit(action, what, "test", role)


def texts(*edits, target=CPU):
    return [flag.text for flag in resolve(edits, target, OWN).flags]


def test_the_tpu_bundles_are_maxtexts():
    """The digest is of the 21 constants in MaxText's xla_flags_library.py (e591f30c), by their names there."""
    first = [bundle for name, bundle in BUNDLES.items() if not name.startswith("ironwood_")]
    tpu = [bundle for bundle in first if bundle.platforms == ("tpu",) and not bundle.parameter]
    upstream = {bundle.upstream or bundle.name.upper(): bundle.flags for bundle in tpu}
    digest = hashlib.sha256(json.dumps(upstream, sort_keys=True).encode()).hexdigest()
    assert (len(tpu), digest) == (21, "64ba4a5eb6c31e54f3931192fb916b8372090fba02f736a7628f9e9f796f4042")
    assert all(bundle.purpose and bundle.platforms for bundle in BUNDLES.values())


def test_bundles_go_by_either_name_and_take_their_parameter():
    assert find_bundle("HOST_OFFLOAD_FLAGS") is find_bundle("host-offload")
    assert find_bundle("vmem_limit=65536").flags == ("--xla_tpu_scoped_vmem_limit_kib=65536",)
    for name, problem in [
        ("vmem_limit", "vmem_limit=KIB"),
        ("host_ofload", "host_offload"),
        ("pipelining=2", "no value"),
    ]:
        with pytest.raises(FlagError, match=problem):
            find_bundle(name)


def test_the_last_value_wins_and_remembers_what_it_overrode():
    (a, _) = resolve([edit("add_bundle", "one"), edit("add", "--xla_a=3")], CPU, OWN).flags
    assert (a.text, a.overrode) == ("--xla_a=3", ("--xla_a=1 from bundle one (test)",))


def test_bundles_conflict_only_where_values_differ():
    (warning,) = resolve([edit("add_bundle", "one"), edit("add_bundle", "two")], CPU, OWN).warnings
    assert "--xla_a=2 from bundle two" in warning


def test_removing_a_bundle_is_as_if_it_had_never_been_added():
    both = [edit("add_bundle", "one"), edit("add_bundle", "two")]
    assert texts(*both, edit("remove_bundle", "two")) == ["--xla_a=1", "--xla_b=1"]
    assert texts(*both, edit("remove", "one")) == ["--xla_a=2", "--xla_b=1"]


@pytest.mark.parametrize(
    ("what", "left"),
    [
        ("xla_b", ["--xla_bb=1"]),
        ("--xla_b", ["--xla_bb=1"]),
        ("--xla_b=10", ["--xla_bb=1"]),
        ("--xla_b=1", ["--xla_b=10", "--xla_bb=1"]),
        ("xla_b*", []),
        ("*=1", ["--xla_b=10"]),
    ],
)
def test_removal_by_name_value_or_glob(what, left):
    assert texts(edit("add", "--xla_b=10 --xla_bb=1"), edit("remove", what)) == left


def test_list_valued_flags_merge_and_lose_single_members():
    added = [edit("add", "--xla_disable_hlo_passes=a,b"), edit("add", "--xla_disable_hlo_passes=b,c")]
    assert texts(*added) == ["--xla_disable_hlo_passes=a,b,c"]
    assert texts(*added, edit("remove", "xla_disable_hlo_passes=b")) == ["--xla_disable_hlo_passes=a,c"]


def test_each_flag_goes_where_it_is_read():
    added = [edit("add", "--xla_tpu_a=1 --megascale_b=2 --xla_dump_to=/d")]
    mcjax, pathways = resolve(added, TPU), resolve(added, PATHWAYS)
    assert mcjax.env("trainer") == {
        "LIBTPU_INIT_ARGS": "--xla_tpu_a=1 --megascale_b=2",
        "XLA_FLAGS": "--xla_dump_to=/d",
    }
    assert (pathways.args("proxy"), pathways.args("worker")) == (["--xla_tpu_a=1"], ["--megascale_b=2"])
    assert (pathways.env("proxy"), pathways.env("trainer")) == ({"XLA_FLAGS": "--xla_dump_to=/d"}, {})


def test_a_removal_with_no_role_applies_to_every_role():
    added = [edit("add", "--xla_a=1", role) for role in ("proxy", "server", "worker")]
    assert resolve([*added, edit("remove", "xla_a")], PATHWAYS).flags == ()
    left = resolve([*added, edit("remove", "xla_a", "server")], PATHWAYS).flags
    assert [flag.role for flag in left] == ["proxy", "worker"]


def test_edits_that_do_nothing_are_reported():
    edits = (edit("add", "--xla_a=1", "worker"), edit("remove", "xla_a"))
    assert resolve(edits, TPU).skipped == edits


@given(st.lists(st.tuples(st.booleans(), st.sampled_from("abc"), st.integers(0, 2))))
def test_edits_behave_as_on_a_dictionary(steps):
    expected, edits = {}, []
    for adds, name, value in steps:
        edits.append(edit("add", f"--xla_{name}={value}") if adds else edit("remove", f"xla_{name}"))
        expected[name] = f"--xla_{name}={value}" if adds else None
    assert sorted(texts(*edits)) == sorted(filter(None, expected.values()))


@pytest.mark.parametrize(
    ("line", "kind", "names"),
    [
        ("ERROR: Unknown command line flag 'xla_tpu_nope'", "unknown_flag", ("xla_tpu_nope",)),
        ("F1225 parse.cc:1] Unknown flags in XLA_FLAGS: --xla_a=1 --xla_b", "unknown_flag", ("xla_a", "xla_b")),
        ("ERROR: Illegal value 'abc' specified for flag 'xla_a'", "bad_flag_value", ("xla_a",)),
        ("Couldn't interpret value maybe for flag xla_a.", "bad_flag_value", ("xla_a",)),
    ],
)
def test_compilers_complaints_are_recognised(line, kind, names):
    assert [(it.kind, it.names) for it in complaints(["noise", line])] == [(kind, names)]


@pytest.mark.parametrize(("origin", "set_by", "warnings"), [("mine", "model", 0), ("model mine.yaml:3", "other", 1)])
def test_only_a_model_may_override_its_own_bundle_in_silence(origin, set_by, warnings):
    edits = [Edit("add_bundle", name, origin, set_by=set_by) for name in OWN]
    assert len(resolve(edits, TPU, OWN).warnings) == warnings


def test_a_flag_is_set_by_its_last_edit_and_a_list_by_all():
    first = Edit("add", "--xla_a=1 --xla_disable_hlo_passes=a", "first", set_by="model")
    second = Edit("add", "--xla_a=2 --xla_disable_hlo_passes=b", "second", set_by="flag_option")
    expected = {"--xla_a=2": ("flag_option",), "--xla_disable_hlo_passes=a,b": ("model", "flag_option")}
    assert resolve([first, second], Target("cpu")).set_by == expected
