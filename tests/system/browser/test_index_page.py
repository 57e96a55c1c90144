"""A store's index as a real browser builds it, with no server and no network. Needs chromium on PATH."""

import re
from pathlib import Path
from urllib.parse import unquote, urljoin, urlparse

from bench.picture import chromium
from benchmarks.store.runs import Store
from tests.support.stored_runs import store_run


def follow(page, dom, words):
    """Open what the link with these words leads to, and return that page and its DOM."""
    address = re.search(rf'<a href="([^"]*)">{re.escape(words)}</a>', dom)[1]
    target = Path(unquote(urlparse(urljoin(page.as_uri(), address)).path))
    return target, chromium(target, "--dump-dom")


def test_links_lead_from_the_index_to_a_report_to_its_history_and_back(cli):
    odd = "../a #?%41</a><h1>b"
    shown = odd.replace("<", "&lt;").replace(">", "&gt;")
    store_run(Store(), "n1", 1, name=odd)
    store_run(Store(), "N2", 3, name=odd)
    cli("index", "-o", "made here")
    start = (cli.folder / "made here").rename(cli.folder / "moved #1") / "index.html"

    index = chromium(start, "--dump-dom")
    assert re.findall("<h1>(.*?)</h1>", index) == ["2 runs of 1 recipe"]
    page, dom = follow(start, index, "N2")
    assert re.findall("<h1>(.*?)</h1>", dom) == [f"A step of {shown} takes 3.000 s on 1 chip."]
    page, dom = follow(page, dom, f"History of {shown}")
    assert "slower since the run N2" in re.findall("<h1>(.*?)</h1>", dom)[0]
    assert "<svg" in dom
    assert follow(page, dom, "All runs") == (start, index)
