"""The report as a real browser builds and paints it. Needs chromium on PATH."""

import html
import re

from PIL import Image, ImageColor

from bench.picture import chromium
from benchmarks.reports.charts import VERDICTS
from benchmarks.reports.why_charts import PART_COLOURS
from benchmarks.store.artifact import Artifact
from benchmarks.store.runs import Store
from tests.support.profiled_runs import store_profiled_run
from tests.support.stored_runs import noisy, store_run


def test_chromium_paints_the_verdict_and_takes_no_text_for_markup(cli):
    odd = "b</text></svg><h1>x</h1>"
    times = noisy(lambda variant: 1.2 if variant.name == odd else 1)
    store_run(Store(), "r", times, repeats=4, matrix={"case": {"a": {}, odd: {}}})
    cli("report", "r")
    shot = cli.folder / "shot.png"
    page = chromium(cli.folder / "r.html", "--dump-dom", "--window-size=1000,1200", f"--screenshot={shot}")

    (answer,) = re.findall("<h1>(.*?)</h1>", page)
    assert answer.startswith("b&lt;/text&gt;&lt;/svg&gt;&lt;h1&gt;x&lt;/h1&gt; is slower than a: ")
    assert re.findall("<h2>(.*?)</h2>", page) == ["Results", "Step times", "To reproduce"]
    with Image.open(shot) as image:
        pixels = {colour: count for count, colour in image.convert("RGB").getcolors(2**24)}
    assert pixels[ImageColor.getrgb(VERDICTS["slower"])] > 20


def test_chromium_opens_the_link_to_an_artifact_with_an_odd_name(cli):
    file = cli.folder / 'a "b" <i> #1?%20.txt'
    file.write_text("the artifact's text")
    store_run(Store(), "r", observed={"artifacts": (Artifact(name="notes", uri=str(file), size=19),)})
    cli("report", "r")
    ((url, text),) = re.findall('<a href="(.*?)">(.*?)</a>', chromium(cli.folder / "r.html", "--dump-dom"))
    assert html.unescape(text) == file.name
    (cli.folder / "follow.html").write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
    assert "the artifact's text" in chromium(cli.folder / "follow.html", "--dump-dom", "--virtual-time-budget=5000")


def test_chromium_paints_why_with_the_most_colour_for_the_part_that_grew(cli):
    store_profiled_run(cli, {"b": {"collectives": 600}})
    cli("why", "r", "-o", "why.html")
    shot = cli.folder / "shot.png"
    chromium(cli.folder / "why.html", "--window-size=1000,1200", f"--screenshot={shot}")
    with Image.open(shot) as image:
        pixels = {colour: count for count, colour in image.convert("RGB").getcolors(2**24)}
    areas = {part: pixels[ImageColor.getrgb(colour)] for part, colour in PART_COLOURS.items()}
    assert max(areas, key=areas.get) == "collectives" and min(areas.values()) > 500
