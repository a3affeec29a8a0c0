"""Pandoc finishes a page only when the next is executed, so Quarto never reads stale output."""

import os
import subprocess
from pathlib import Path

import pytest

from tools.notebooks import PANDOC
from tools.pacing import Pacing
from tools.pages import Page


@pytest.mark.parametrize("executes", [True, False])
def test_pandoc_waits_for_the_next_page(tmp_path, executes):
    first, second = Page(Path("a.qmd"), tmp_path), Page(Path("b.qmd"), tmp_path)
    first.source.write_text("# A")
    pacing = Pacing([first, second], tmp_path)
    pacing.ready(first)
    assert pacing.may_start()
    command = [*PANDOC, "--from=markdown", "a.qmd", "--output=a.html", *pacing.options]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | pacing.environment) as pandoc:
        with pytest.raises(subprocess.TimeoutExpired):
            pandoc.wait(2)
        if executes:
            pacing.ready(second)
        else:
            pacing.give_up()
    assert (pandoc.returncode == 0) == (tmp_path / "a.html").exists() == executes
