"""Progress bars, where they would be seen and would not just litter a log or a rendered page."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from fitscore.arrays import in_study

_DELAY = 1.0  # Seconds.


@contextmanager
def progress(total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Give a function that counts finished work. Its bar appears only once the work proves long."""
    with _bar(total=total, unit=f" {unit}", delay=_DELAY) as bar:
        yield (lambda finished: None) if bar is None else bar.update


def notice(text: str) -> AbstractContextManager[object]:
    """Show what a wait is for, where there is no work to count."""
    return _bar(desc=text, bar_format="{desc}")


def _bar(**look: Any) -> AbstractContextManager[Any]:
    if in_study() or not someone_is_watching():
        return nullcontext()  # Even a disabled tqdm would leave a thread behind.
    from tqdm import tqdm

    bar: AbstractContextManager[Any] = tqdm(leave=False, **look)
    return bar


def someone_is_watching() -> bool:
    """Say whether this is a terminal, or a notebook with a person at it."""
    ipython = sys.modules.get("IPython")
    kernel = getattr(ipython and ipython.get_ipython(), "kernel", None)
    if kernel is not None:
        # Quarto and nbconvert tell the kernel that nobody is there to answer `input()`.
        return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
    return sys.stderr is not None and sys.stderr.isatty()
