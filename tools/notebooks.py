"""Turn a rendered page into a notebook.

The notebook is made from the finished HTML, where numbers, references and citations are already
words. It holds the code as shown and no output.
"""

import os
import re
import subprocess
from pathlib import Path

import nbformat

from tools.pages import QUARTO

TO_NOTEBOOK = Path(__file__).with_name("notebook.lua")
# Where the environment names Quarto's pandoc, calling it directly spares starting Quarto.
PANDOC = [os.environ["QUARTO_PANDOC"]] if "QUARTO_PANDOC" in os.environ else [QUARTO, "pandoc"]
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook(html: str) -> nbformat.NotebookNode:
    options = ["--from=html", "--to=ipynb", "--wrap=none", f"--lua-filter={TO_NOTEBOOK}"]
    # No notebook keeps these, and pandoc is slow to read them.
    html = re.sub(r'<(summary|script|nav|style)\b.*?</\1>|src="data:[^"]*"', "", html, flags=re.S)
    text = subprocess.check_output([*PANDOC, *options], input=html, encoding="utf-8")
    result: nbformat.NotebookNode = nbformat.reads(text, as_version=4)
    result.cells = [cell for cell in result.cells if cell.source.strip()]
    result.metadata.kernelspec = KERNEL
    return result
