"""No stale page: when the build executes a page again, and when CI rejects tracked output."""

import pytest

from tools import execute
from tools.frozen import RESULT, Frozen, drop_random_ids, same_content, tracking_problems


@pytest.fixture
def executed(monkeypatch):
    """The pages that the build asks Quarto to execute."""
    pages = []
    monkeypatch.setattr(execute, "execute", lambda batch, environment: pages.extend(batch) or [])
    monkeypatch.setattr(execute, "can_load", lambda name: True)
    return pages


@pytest.mark.parametrize(
    ("changed", "again"),
    [
        ("src/fitscore/scores/new.py", True),
        ("src/fitscore/data/cars.csv", True),
        ("published/geocentric.py", True),
        ("_freeze/tax/execute-results/html.json", True),
        ("tax.qmd", True),
        ("part.qmd", False),
        ("src/fitscore/__pycache__/errors.pyc", False),
    ],
)
def test_a_page_is_executed_again_when_its_inputs_change(book, executed, changed, again):
    execute.mark_current(book.page)
    path = book.root / changed
    book.write(changed, (path.read_text() if path.exists() else "") + "\n")
    ready = []
    assert execute.execute_stale(book.pages, ready=ready.append) == []
    assert executed == ([book.page] if again else [])
    assert set(ready) == set(book.pages)


def test_a_page_that_fails_is_never_ready(book, executed, monkeypatch):
    monkeypatch.setattr(execute, "execute", lambda batch, environment: ["It failed."])
    ready = []
    assert execute.execute_stale(book.pages, ready=ready.append) == ["It failed."]
    assert ready == book.pages[:1]


def test_offline_a_page_keeps_its_output_unless_it_was_edited(book, executed, monkeypatch, capsys):
    monkeypatch.setattr(execute, "can_load", lambda name: False)
    assert execute.execute_stale(book.pages) == []
    assert "tax.qmd keeps its tracked output: could not download laffer" in capsys.readouterr().out

    book.write("tax.qmd", book.page.text + "More.")
    [problem] = execute.execute_stale(book.pages)
    assert "has changed and needs laffer" in problem
    assert executed == []


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda book: book.write("tax.qmd", book.page.text + "More."), "was edited after"),
        (lambda book: book.git("rm", "-r", "--cached", "_freeze"), "does not track its output"),
        (lambda book: book.git("rm", "-r", "--cached", "*.png"), "figures is not tracked"),
        (lambda book: book.freeze("The mean is 31.00."), "prints something other"),
        (lambda book: book.write("part.qmd", '```{python}\nload("foxes")\n```'), "list ['foxes']"),
        (lambda book: (book.write("_freeze/part/x", ""), book.git("add", ".")), "to no page"),
    ],
)
def test_tracked_output_must_match_its_page(book, spoil, message):
    assert list(tracking_problems(book.pages, book.root)) == []
    spoil(book)
    [problem] = tracking_problems(book.pages, book.root)
    assert message in problem


def test_only_words_and_numbers_count_as_content():
    assert same_content('<img src="a"> 1\\.23 and -0.00', '<img src="b"> 1\\.24  and 0.00')
    assert not same_content("<td>1.23</td>", "<td>1.32</td>")
    assert not same_content("<th>se</th>", "<th>sd</th>")
    assert same_content("R² 0.49", "R² 0.49")
    assert not same_content("a", "a b")


def test_random_cell_ids_go_and_labels_stay(book):
    book.freeze("::: {#598d539e .cell}\n::: {#tbl-tax .cell}")
    drop_random_ids(book.page.freeze / RESULT)
    assert Frozen.read(book.page).markdown == "::: {.cell}\n::: {#tbl-tax .cell}"
