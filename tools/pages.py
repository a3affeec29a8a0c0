"""The book's pages, and what the build scripts need to know of each."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).parents[1]
# Windows finds a program that is a script, as Quarto can be, only by its full name.
QUARTO = shutil.which("quarto") or "quarto"

# A Python cell: its `#|` options, then its code.
CELL = re.compile(r"^```\{python\}\n(?P<options>(?:#\|.*\n)*)(?P<code>(?s:.*?))^```$", re.M)
FRONT_MATTER = re.compile(r"\A---\n(.*?)^---$", re.M | re.S)
_FENCE = re.compile(r"^:{3,} *(.*)$", re.M)


@dataclass(frozen=True)
class Cell:
    """A Python cell, and where it stands on its page."""

    code: str
    options: dict[str, Any]
    line: int
    solution: int | None  # The line on which the solution or answer around it opens.
    in_answer: bool

    @property
    def hidden(self) -> bool:
        return self.options.get("include") is False or self.options.get("echo") is False

    @property
    def shown(self) -> bool:
        """Whether a student finds its code on the page and in the notebook."""
        return not self.hidden and not self.in_answer

    @property
    def warns(self) -> bool:
        return "warns" in self.options.get("classes", "").split()


@dataclass(frozen=True)
class Page:
    """A .qmd file, named by its path from the root of the book."""

    path: Path
    root: Path = ROOT

    @property
    def source(self) -> Path:
        return self.root / self.path

    @property
    def text(self) -> str:
        return self.source.read_text(encoding="utf-8")

    @property
    def code(self) -> list[str]:
        """The code of each cell, without its options."""
        return [cell["code"].rstrip("\n") for cell in CELL.finditer(self.text)]

    @property
    def cells(self) -> list[Cell]:
        text, cells = self.text, []
        divs: list[tuple[int, str]] = []
        for match in sorted([*CELL.finditer(text), *_FENCE.finditer(text)], key=re.Match.start):
            line = text.count("\n", 0, match.start()) + 1
            if match.re is _FENCE:
                divs = [*divs, (line, match[1])] if match[1] else divs[:-1]
                continue
            options = yaml.safe_load(re.sub(r"(?m)^#\| ?", "", match["options"])) or {}
            answer = next((start for start, div in divs if ".answer" in div), None)
            solution = next((start for start, div in divs if 'title="Solution' in div), answer)
            cells.append(Cell(match["code"].rstrip("\n"), options, line, solution, bool(answer)))
        return cells

    @property
    def labels(self) -> set[str]:
        """The names by which other pages can refer to this one's sections, figures and so on."""
        return set(re.findall(r"(?:\{#|#\| label: )([\w.-]+)", self.text))

    @property
    def front_matter(self) -> dict[str, Any]:
        match = FRONT_MATTER.match(self.text)
        return dict(yaml.safe_load(match[1])) if match else {}

    @property
    def downloads(self) -> list[str]:
        """The data sets that the page needs and that the project does not ship."""
        return list(self.front_matter.get("downloads", []))

    @property
    def freezes(self) -> bool:
        """Whether Quarto keeps its output, and does not execute it at every render."""
        return bool(self.code) and self.front_matter.get("execute", {}).get("freeze") is not False

    @property
    def mentions_mcmc(self) -> bool:
        """Whether the page may run a sampler, and so vary between machines."""
        return "mcmc" in self.text.lower()

    @property
    def freeze(self) -> Path:
        """The folder where Quarto keeps the page's executed output."""
        return self.root / "_freeze" / self.path.with_suffix("")

    @property
    def address(self) -> str:
        """Its address within the site."""
        return self.path.with_suffix(".html").as_posix()

    @property
    def html(self) -> Path:
        return self.root / "_book" / self.address


def settings(root: Path = ROOT) -> dict[str, Any]:
    return dict(yaml.safe_load((root / "_quarto.yml").read_text(encoding="utf-8")))


def book_pages(root: Path = ROOT) -> list[Page]:
    """Return the pages that _quarto.yml lists, in reading order."""
    book = settings(root)["book"]
    names: list[str] = []
    for entry in book["chapters"] + book["appendices"]:
        names += [entry] if isinstance(entry, str) else [entry["part"], *entry["chapters"]]
    return [Page(Path(name), root) for name in names]
