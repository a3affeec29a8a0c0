"""Execute and render one page by itself into .preview/, and take screenshots of it."""

import argparse
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import yaml
from playwright.sync_api import sync_playwright

from tools import reader
from tools.copy_katex import copy_katex
from tools.frozen import Frozen
from tools.pages import QUARTO, ROOT, Page, book_pages, settings

SCREENSHOT_HEIGHT = 1800
OPEN_SOLUTIONS = (
    "document.querySelectorAll('.callout-collapse').forEach(x => x.classList.add('show'))"
)


def render(page: Page, copy: Page) -> Iterator[str]:
    """Render the page, answers included, as a book of its own, and yield what is wrong."""
    shutil.rmtree(copy.root, ignore_errors=True)
    shutil.copytree(ROOT / "assets", copy.root / "assets")
    shutil.copy(ROOT / "references.bib", copy.root)
    copy.source.parent.mkdir(parents=True, exist_ok=True)
    (copy.root / "index.qmd").write_text("# Preview {.unnumbered}\n")
    shutil.copy(page.source, copy.source)
    book = settings()
    book["project"] = {"type": "book"}
    chapters = list(dict.fromkeys(["index.qmd", page.path.as_posix()]))
    book["book"] |= {"chapters": chapters, "appendices": []}
    (copy.root / "_quarto.yml").write_text(yaml.safe_dump(book), encoding="utf-8")
    options = ["--profile=instructor", "--no-execute-daemon", f"--execute-dir={page.source.parent}"]
    result = subprocess.run(
        [QUARTO, "render", page.path, *options],
        cwd=copy.root,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    if result.returncode:
        sys.exit(re.sub(r"(?m)^ *Cell \d+/\d+: .*Done\n|\x1b\[[\d;]*m", "", result.stderr))
    copy_katex(copy.root / "_book")
    if frozen := Frozen.read(copy):
        yield from frozen.stderr_problems()
    # Links to the other pages cannot be resolved here, so they are looked up in the sources.
    labels = page.labels.union(*(other.labels for other in book_pages()))
    for label in set(re.findall(r"@((?:sec|fig|tbl|eq|exr)-[\w-]*\w)", page.text)) - labels:
        yield f"no page has the label {label}."
    yield from re.findall(r"citation \S+ not found", result.stderr)


def screenshots(copy: Page, *, phone: bool, dark: bool) -> Iterator[Path]:
    width = 375 if phone else 1280
    with sync_playwright() as playwright:
        chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        tab = playwright.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": width, "height": 800}, color_scheme="dark" if dark else "light"
        )
        tab.goto(copy.html.as_uri())
        tab.evaluate(OPEN_SOLUTIONS)
        height = tab.evaluate("document.documentElement.scrollHeight")
        for number, top in enumerate(range(0, height, SCREENSHOT_HEIGHT), 1):
            path = copy.root / f"{number:02}.png"
            tab.screenshot(
                path=path,
                full_page=True,
                clip={"x": 0, "y": top, "width": width, "height": SCREENSHOT_HEIGHT},
            )
            yield path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("--phone", action="store_true", help="375 pixels wide, not 1280")
    parser.add_argument("--dark", action="store_true", help="in the dark theme")
    parser.add_argument("--no-screenshots", action="store_true")
    parser.add_argument(
        "--reader", action="store_true", help="also run it twice, as a reader would"
    )
    arguments = parser.parse_args()
    page = Page(arguments.page.resolve().relative_to(ROOT))
    copy = Page(page.path, ROOT / ".preview" / "-".join(page.path.with_suffix("").parts[-2:]))
    problems = [f"{page.path}: {problem}" for problem in render(page, copy)]
    problems += reader.source_problems(page)
    if arguments.reader:
        problems += reader.run_problems(page)
    print(copy.html)
    if not arguments.no_screenshots:
        print(*screenshots(copy, phone=arguments.phone, dark=arguments.dark), sep="\n")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
