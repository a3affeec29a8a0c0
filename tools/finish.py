"""After a render, add to the site what Quarto has no setting for."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import nbformat
from hatchling.builders.wheel import WheelBuilder

from tools import search_terms
from tools.api_links import API, api_targets, link_names
from tools.copy_katex import copy_katex
from tools.notebooks import notebook
from tools.pages import ROOT, settings


def name_chapters(html: str) -> str:
    """On a page with no number, Quarto cites a chapter by its title. Cite it as elsewhere."""
    html = re.sub(r'(?<=class="quarto-xref"><span>)(\d+)&nbsp; [^<]+', r"Chapter \1", html)
    return re.sub(r'(class="quarto-xref"><span>Appendix [A-Z]) — [^<]+', r"\1", html)


def give_wheel(html: str, wheel: str, to_root: str) -> str:
    """Write the wheel's address where a page says WHEEL_ADDRESS."""
    site = settings()["book"].get("site-url")
    address = f"{site.rstrip('/')}/{wheel}" if site else wheel
    attribute = "" if site else f' data-wheel="{to_root}{wheel}"'
    return html.replace("WHEEL_ADDRESS", f"<span{attribute}>{address}</span>")


def add_notebook(html: str, path: Path) -> str:
    """Write the notebook of a page with code, and put a link to it under the title."""
    if "sourceCode cell-code" not in html:
        return html
    target = path.with_suffix(".ipynb")
    nbformat.write(notebook(html), target)
    link = f'<a class="notebook-link" href="{target.name}" download>Download as a notebook</a>\n'
    title = '<div class="quarto-title-meta">'
    return html.replace(title, link + title, 1)


def drop_unshown_figures(html: str, path: Path) -> None:
    """Quarto copies every figure that was drawn, those of the instructors' answers too."""
    for figure in path.parent.glob(f"{path.stem}_files/figure-html/*"):
        if figure.name not in html:
            figure.unlink()


def finish(path: Path, site: Path, wheel: str, targets: dict[str, str]) -> None:
    to_root = "../" * len(path.parent.relative_to(site).parts)
    html = give_wheel(name_chapters(path.read_text(encoding="utf-8")), wheel, to_root)
    drop_unshown_figures(html, path)
    if path != site / "index.html":
        html = add_notebook(html, path)
    path.write_text(link_names(html, targets, to_root + API), encoding="utf-8")


def main() -> None:
    site = Path(os.environ["QUARTO_PROJECT_OUTPUT_DIR"]).resolve()
    paths = [
        Path(name).resolve() for name in os.environ["QUARTO_PROJECT_OUTPUT_FILES"].splitlines()
    ]
    copy_katex(site)
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(site), versions=["standard"])
    finish_page = partial(finish, site=site, wheel=Path(wheel).name, targets=api_targets(site))
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        list(pool.map(finish_page, paths))
    search_terms.add_to_index(site)


if __name__ == "__main__":
    main()
