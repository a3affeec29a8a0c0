"""Copy KaTeX from the environment into the site, so that formulas need no other host."""

import shutil
import sys
from pathlib import Path

# Where conda-forge puts it, and where npm does. Windows has only the second.
SOURCES = [Path(sys.prefix, folder, "katex") for folder in ("lib/node_modules", "node_modules")]


def copy_katex(site: Path) -> None:
    source = next(filter(Path.is_dir, SOURCES), None)
    if source is None:
        sys.exit(
            "KaTeX is not in this Python's environment. Run `make book`, or install it with:\n"
            f'npm install --prefix "{sys.prefix}" katex@0.16'
        )
    target = site / "assets/katex"
    (target / "fonts").mkdir(parents=True, exist_ok=True)
    for name in ("dist/katex.min.js", "dist/katex.min.css", "LICENSE"):
        shutil.copy(source / name, target)
    for font in source.glob("dist/fonts/*.woff2"):
        shutil.copy(font, target / "fonts")
