"""The real jaxlib and pip, and scripted compilers for faults. The real libtpu is in tests/system/libtpu."""

import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import pytest

from xla_flags import FlagError
from xla_flags.compilers import Fix, Libtpu, NotCheckedError, check_tpu, check_xla, compile_environment, find_libtpu
from xla_flags.compilers.cache import cache_folder
from xla_flags.compilers.diagnosis import diagnose
from xla_flags.compilers.probing import GivenFlag, Reply

JAXLIB = f"jaxlib {metadata.version('jaxlib')}"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SLICEBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.delenv("TPU_LIBRARY_PATH", raising=False)
    return tmp_path / "cache"


def kinds(findings):
    return {finding.flags: finding.kind for finding in findings}


def test_xla_names_every_fault_in_one_check(tmp_path):
    errors = {
        "--xla_nope=1": "unknown_flag",
        "--xla_cpu_enable_fast_math=maybe": "bad_flag_value",
        "--xla_gpu_enable_command_buffer=NOPE": "bad_flag_value",
    }
    faults = errors | {"--xla_cpu_use_thunk_runtime=false": "deprecated_flag"}
    flags = [*faults, "--xla_backend_optimization_level=0", f"--xla_dump_to={tmp_path}/my dump"]
    result = check_xla("cpu", flags)
    assert (result.status, result.compiler, result.cached) == ("refused", JAXLIB, False)
    assert kinds(result.findings) == {(flag,): kind for flag, kind in faults.items()}
    assert result.fix == Fix(remove=tuple(errors))
    assert not (tmp_path / "my dump").exists()
    again = check_xla("cpu", flags)
    assert (again.cached, again.findings, again.fix) == (True, result.findings, result.fix)


def test_a_cached_answer_needs_no_jax_and_no_process(monkeypatch, cache):
    monkeypatch.setenv("XLA_FLAGS", "--xla_ambient_nonsense")
    result = check_xla("gpu", ["--xla_gpu_autotune_level=0"], python=sys.executable)
    assert (result.ok, result.findings, result.method) == (True, (), "parsed only, not compiled for gpu")
    program = (
        "import subprocess, sys; from xla_flags.compilers import check_xla; subprocess.Popen = None\n"
        "assert check_xla('gpu', ['--xla_gpu_autotune_level=0'], python=sys.executable).cached\n"
        "assert not {'jax', 'jaxlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    assert not check_xla("cpu", ["--xla_gpu_autotune_level=0"], time_limit_s=0).ok
    assert not check_xla("gpu", ["--xla_gpu_autotune_level=1"], time_limit_s=0).ok
    for entry in (cache / "checks").iterdir():
        entry.write_text("{")
    assert not check_xla("gpu", ["--xla_gpu_autotune_level=0"], time_limit_s=0).ok


def test_a_time_out_is_no_pass_and_is_not_cached(cache):
    result = check_xla("cpu", [], time_limit_s=0.01)
    assert (result.status, result.compiler) == ("not_checked", JAXLIB)
    assert "within 0.01 s" in result.findings[0].message
    assert not cache.exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("raise ImportError('broken install')", "broken install"),
        ("import os\ndef devices(platform): os.kill(os.getpid(), 9)", "SIGKILL"),
        ("import os\ndef devices(platform): os.abort()", "no flags at all: The compiler crashed"),
        ("def devices(platform): return []", "made-up flag"),
    ],
)
def test_a_broken_jax_is_no_pass(tmp_path, monkeypatch, cache, source, message):
    (tmp_path / "jax").mkdir()
    (tmp_path / "jax/__init__.py").write_text(source)
    (tmp_path / "jax/experimental.py").write_text("topologies = None")
    (tmp_path / "jax/sharding.py").write_text("Mesh = NamedSharding = PartitionSpec = None")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    result = check_xla("gpu", ["--xla_gpu_autotune_level=0"])
    assert result.status == "not_checked"
    assert message in result.findings[0].message
    assert not cache.exists()


def test_what_no_compiler_knows_is_not_checked():
    assert check_xla("neuron", []).status == "not_checked"
    assert check_xla("cpu", [], python="false").status == "not_checked"
    result = check_tpu("tpu-v3", [], libtpu="0.0.46")
    assert (result.status, result.compiler) == ("not_checked", "libtpu 0.0.46")
    assert "tpu-v6e" in result.findings[0].message


@pytest.mark.parametrize("flag", ["xla_a=1", "--", "--xla_a --xla_b", "--xla_a=1 2", "--xla_a=\0"])
def test_a_flag_that_libtpu_would_misread_is_bad_input(flag):
    with pytest.raises(FlagError):
        check_tpu("tpu-v6e", [flag])


def diagnosed(names, why_refused):
    """`why_refused` takes the set of flags, without dashes, and gives an error or nothing."""

    def compiler(flags):
        words = {flag.text.removeprefix("--") for flag in flags}
        error = "unknown" if any("no_such_flag" in word for word in words) else why_refused(words)
        return Reply(not error, error=error or "")

    return diagnose(compiler, [GivenFlag("LIBTPU_INIT_ARGS", f"--{name}") for name in names])


def test_one_removal_mends_two_refusals_that_share_a_flag():
    findings, fix = diagnosed("abcd", lambda flags: "d" in flags and flags & {"a", "b"} and "no")
    assert kinds(findings) == {("--a", "--d"): "refused_flags", ("--b", "--d"): "refused_flags"}
    assert fix == Fix(remove=("--d",))


def test_independent_refusals_are_all_mended():
    findings, fix = diagnosed("abcd", lambda flags: ("b" in flags and "one") or ("d" in flags and "other"))
    assert [(finding.message, finding.flags) for finding in findings] == [("one", ("--b",)), ("other", ("--d",))]
    assert fix == Fix(remove=("--b", "--d"))


def test_a_flag_that_another_makes_safe_is_not_blamed():
    findings, fix = diagnosed(
        "abcd", lambda flags: ("a" in flags and "d" not in flags and "unsafe") or ("c" in flags and "no")
    )
    assert kinds(findings) == {("--c",): "refused_flags"}
    assert fix == Fix(remove=("--c",))


@pytest.mark.parametrize(("helps", "fix"), [(True, Fix(add=("--x=false",))), (False, Fix(remove=("--a", "--b")))])
def test_the_compilers_advice_is_taken_only_if_it_compiles(helps, fix):
    def why_refused(flags):
        return flags & {"a", "b"} and not (helps and "x=false" in flags) and "Please disable it with x=false"

    assert diagnosed("abc", why_refused)[1] == fix


def test_a_failure_that_does_not_repeat_is_not_checked():
    errors = iter(["crash"])
    findings, fix = diagnosed("a", lambda flags: flags and next(errors, None))
    assert ([finding.kind for finding in findings], fix) == (["not_checked"], None)


def test_a_refusal_stands_when_the_search_breaks_off():
    def why_refused(flags):
        if len(flags) == 1:
            raise NotCheckedError("too slow")
        return flags and "no"

    findings, fix = diagnosed("ab", why_refused)
    assert ([finding.kind for finding in findings], fix) == (["refused_flags", "not_checked"], None)


def write_package(folder, name, version, requires=""):
    files = {
        f"{name}/{name}.so": "",
        f"{name}-{version}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}",
        f"{name}-{version}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{name}-{version}.dist-info/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.extractall(folder)
    return folder / name / f"{name}.so"


def test_a_version_is_installed_once_by_rivals_after_an_interruption(tmp_path, cache, caplog):
    write_package(tmp_path, "libtpu", "0.0.7.1")
    write_package(cache / "libtpu/staging/package", "libtpu", "0.0.6")
    with ThreadPoolExecutor() as pool:
        found = set(pool.map(find_libtpu, ["0.0.7.1", "0.0.7.*", "0.0.7.1"]))
    assert found == {Libtpu(cache / "libtpu/0.0.7.1/libtpu/libtpu.so", "0.0.7.1")}
    assert caplog.text.count("Installing") == 1
    assert sorted(path.name for path in (cache / "libtpu").iterdir()) == ["0.0.7.1", "install.lock"]


def test_a_failed_install_is_not_checked(cache):
    result = check_tpu("tpu-v6e", [], libtpu="0.0.8")
    assert (result.status, result.compiler) == ("not_checked", "libtpu 0.0.8")
    assert "No matching distribution" in result.findings[0].message
    assert [path.name for path in cache.rglob("*")] == ["libtpu", "install.lock"]


def test_the_default_is_what_jax_would_load_else_what_it_asks_for(tmp_path, monkeypatch, cache):
    site = tmp_path / "site"
    write_package(site, "jax", "1", 'Requires-Dist: libtpu==0.0.4.*; extra == "tpu"\n')
    for version in ("0.0.4.2", "0.0.4.10", "0.0.40"):
        write_package(cache / "libtpu" / version, "libtpu", version)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "path", [str(site)])
        assert find_libtpu().version == "0.0.4.10"
        installed = write_package(site, "libtpu", "0.0.5")
        os.utime(site, (0, 0))  # importlib caches a folder's listing by its time.
        assert find_libtpu() == Libtpu(installed, "0.0.5")
        patch.setenv("TPU_LIBRARY_PATH", str(cache / "libtpu/0.0.40/libtpu/libtpu.so"))
        assert find_libtpu().version == "0.0.40"


def test_libtpu_by_path(tmp_path):
    library = write_package(tmp_path / "site", "libtpu", "0.0.5")
    assert {find_libtpu(str(path)) for path in (library, *library.parents[:2])} == {Libtpu(library, "0.0.5")}
    (tmp_path / "mine.so").touch()
    assert str(find_libtpu(tmp_path / "mine.so")) == f"libtpu of unknown version at {tmp_path}/mine.so"
    for choice in ("latest", "0.0.5 --pre", tmp_path / "absent"):
        with pytest.raises(FlagError, match="Give a version"):
            check_tpu("tpu-v6e", [], libtpu=choice)


def test_the_cache_follows_xdg(monkeypatch):
    monkeypatch.delenv("SLICEBENCH_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    assert cache_folder() == Path("/xdg/slicebench")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache_folder() == Path.home() / ".cache/slicebench"


def test_the_compile_environment_holds_only_the_given_flags_and_asks_no_metadata_server(monkeypatch):
    monkeypatch.setenv("LIBTPU_INIT_ARGS", "--ambient")
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "/ambient")
    with compile_environment(Libtpu(Path("/libtpu.so"), None), ["--a=1", "--b"], ["--c=x y"]) as environment:
        assert Path(environment["TPU_LOG_DIR"]).is_dir()
    assert not Path(environment["TPU_LOG_DIR"]).exists()
    assert "JAX_COMPILATION_CACHE_DIR" not in environment
    assert (environment["LIBTPU_INIT_ARGS"], environment["XLA_FLAGS"]) == ("--a=1 --b", '--c="x y"')
    assert (environment["TPU_SKIP_MDS_QUERY"], environment["NO_GCE_CHECK"]) == ("1", "true")
    assert (environment["TPU_LIBRARY_PATH"], environment["PATH"]) == ("/libtpu.so", os.environ["PATH"])
