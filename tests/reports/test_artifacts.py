"""How a run's files are shown."""

import re

from benchmarks.reports.artifacts import artifact_links
from benchmarks.reports.blocks import Report, Section
from benchmarks.reports.markdown import as_markdown
from benchmarks.reports.page import as_html
from benchmarks.runs.read import result_of
from benchmarks.store.artifact import Artifact
from benchmarks.store.runs import Store
from tests.support.stored_runs import store_run


def run_with(uris, **recipe):
    files = tuple(Artifact(name="profile", uri=uri, size=1500) for uri in uris)
    return store_run(Store(), "r", observed={"artifacts": files}, **recipe)


def report_on(run):
    section = Section("Artifacts", list(artifact_links(result_of(run))))
    return Report("recipe", "r", True, "The answer.", [], [], {}, [section])


def test_links_are_escaped_and_lead_only_to_files_and_buckets():
    report = report_on(run_with(['/out/a "b"<i>](x)#1.pb', "gs://bucket/p/ü?.pb", "javascript:alert(1)"]))
    urls = ["file:///out/a%20%22b%22%3Ci%3E%5D%28x%29%231.pb", "https://storage.cloud.google.com/bucket/p/%C3%BC%3F.pb"]
    page = as_html(report)
    assert re.findall(r'href="(.*?)"', page) == urls
    assert "<i>]" not in page
    assert re.findall(r"(?<!\\)\]\((.*?)\)", as_markdown(report)) == urls


def test_one_file_is_shown_by_its_address(cli):
    run_with(["/out/a.pb"])
    assert "profile of nightly (1 file, 1.5 kB): /out/a.pb\n" in cli("show", "r").stdout
    cli("report", "r", "-o", "r.md")
    assert "[a.pb](file:///out/a.pb) (profile, 1.5 kB)" in (cli.folder / "r.md").read_text()


def test_many_files_stay_brief_and_what_is_left_out_is_counted(cli):
    run = run_with([f"/out/{number}.pb" for number in range(30)], repeats=2, matrix={"env.N": list(range(10))})
    shown = cli("show", "r").stdout
    assert shown.count("(60 files, 90.0 kB), such as /out/") == 8 and "And 2 more. --json" in shown
    page = as_html(report_on(run))
    assert (page.count("<details"), page.count("<details open"), page.count("And 10 more")) == (20, 10, 20)
    markdown = as_markdown(report_on(run))
    assert markdown.count("](file:") == 60 and "And 17 more trials" in markdown and "round 2" not in markdown
