"""Let Quarto typeset the first pages, which takes one core, while later ones are executed."""

import sys
import threading
from pathlib import Path

from tools.pages import Page


class Pacing:
    """Tells `pacing.lua`, by files in a folder, how far Quarto may go."""

    def __init__(self, pages: list[Page], folder: Path) -> None:
        self.options = [f"--lua-filter={Path(__file__).with_suffix('.lua')}"]
        self.environment = {"BOOK_PACING": str(folder), "BOOK_PYTHON": sys.executable}
        after = [folder / f"after-{page.source.parent.name}-{page.html.name}" for page in pages]
        self._signs = dict(zip(pages, [folder / "start", *after], strict=False))
        self._first, self._executing = pages[0], folder / "executing"
        self._decided = threading.Event()
        after[-1].touch()
        self._executing.touch()

    def ready(self, page: Page) -> None:
        self._signs[page].touch()
        if page == self._first:
            self._decided.set()

    def give_up(self) -> None:
        """Make Quarto stop before the first page that is not ready."""
        self._executing.unlink()
        self._decided.set()

    def may_start(self) -> bool:
        """Wait until the first page is ready, or never will be."""
        self._decided.wait()
        return self._executing.exists()
