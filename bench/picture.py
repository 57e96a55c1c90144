"""Draw the top of a run's report. Run as `python bench/picture.py RUN [FILE]`, with chromium on PATH."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.reports.content import report_of
from benchmarks.reports.page import as_html
from benchmarks.store.runs import Store

PICTURE = Path(__file__).parents[1] / "docs" / "report.png"
WIDTH = 1000
HEIGHT = 1075


def chromium(page: Path, *options: str) -> str:
    """Open a page with no network, and return what Chromium prints."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        isolation = [
            f"--user-data-dir={profile}",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ]
        # Chromium's sandbox does not start as root, and the page has no script.
        argv = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", *isolation, *options, page.as_uri()]
        return subprocess.run(argv, check=True, capture_output=True, text=True, timeout=180).stdout


def draw(run_id: str, picture: Path = PICTURE) -> None:
    """Save a screenshot of the run's report, with 256 colours to keep the file small."""
    from PIL import Image  # Matplotlib installs it.

    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        screenshot = Path(folder, "screenshot.png")
        page.write_text(as_html(report_of(Store(), run_id)), encoding="utf-8")
        chromium(page, "--hide-scrollbars", f"--window-size={WIDTH},{HEIGHT}", f"--screenshot={screenshot}")
        with Image.open(screenshot) as image:
            reduced = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
            reduced.save(picture, optimize=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    draw(sys.argv[1], *map(Path, sys.argv[2:]))
