"""Make the README's pictures: of a backtest report, or of a page of the console.

python tools/screenshot.py demo/report.html docs/report.png
python tools/screenshot.py http://127.0.0.1:8642/plants/PLANT/alerts/ID docs/console.png
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import click
from PIL import Image
from playwright.sync_api import Browser, sync_playwright


@contextmanager
def chromium() -> Iterator[Browser]:
    """The Chromium on PATH. Playwright's own flags turn off its background networking."""
    path = shutil.which("chromium")
    if path is None:
        raise click.ClickException("chromium is not on PATH. On Debian: apt-get install chromium")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path) as browser:
        yield browser


@click.command()
@click.argument("shown", metavar="PAGE")
@click.argument("picture", type=click.Path(path_type=Path), default="docs/report.png")
def main(shown: str, picture: Path) -> None:
    """Save the whole of PAGE, a file or an address, as PICTURE."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(180_000)
        page.goto(shown if shown.startswith("http") else Path(shown).resolve().as_uri())
        page.wait_for_selector(":is(#timeline, .timeline) .js-line", state="attached")
        image = Image.open(BytesIO(page.screenshot(full_page=True)))
    # A palette takes a third of the space, and a report has few colours.
    few = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1)
    few.save(picture, optimize=True)
    click.echo(f"{picture}: {picture.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
