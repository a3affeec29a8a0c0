"""The API appendix, as Markdown, from the docstrings of the public names."""

import inspect
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from types import ModuleType
from typing import Any

import griffe

from tools.api_examples import script

# A section for each subpackage or module that defines a public name.
AREAS = {
    "language": "Models and priors",
    "density": "Models and priors",
    "fitting": "Fitting",
    "posterior": "Summarising and predicting",
    "scores": "Scoring and comparing",
    "selection": "Selecting predictors",
    "studies": "Simulating",
    "datasets": "Data",
    "inputs": "Preparing predictors",
    "plots": "Figures",
    "cache": "The result cache",
    "errors": "Errors and warnings",
}
OTHER = "Other names"
INNER = ("fitscore.language", "fitscore.density")
LINE_LENGTH = 80


def entries(*modules: ModuleType) -> dict[str, Any]:
    """Return every name in the modules' ``__all__``, and the types that any of them returns."""
    found = {
        f"{_prefix(module)}.{name}": getattr(module, name)
        for module in modules
        for name in sorted(module.__all__, key=str.lower)
    }
    queue = list(found.values())
    for item in queue:
        for source in (item, *_members(item).values()):
            for kind in _returned(source):
                if not any(kind is other for other in queue):
                    found[kind.__name__] = kind
                    queue.append(kind)
    return found


def _prefix(module: ModuleType) -> str:
    return "fs" if module.__name__ == "fitscore" else module.__name__.split(".")[-1]


def _is_ours(item: Any) -> bool:
    return inspect.isclass(item) and item.__module__.startswith("fitscore.")


def _returned(item: Any) -> list[type]:
    """Return the package's classes that a function or a property names as its result."""
    function = getattr(item, "fget", None) or getattr(item, "func", item)
    if not inspect.isroutine(function):
        return []
    # An annotation may name a class that is imported only for type checking, so go by its text.
    words = re.findall(r"\w+", str(inspect.signature(function).return_annotation))
    modules = [module for name, module in sys.modules.items() if name.startswith("fitscore.")]
    classes = {name: kind for m in modules for name, kind in vars(m).items() if _is_ours(kind)}
    return [classes[word] for word in dict.fromkeys(words) if word in classes and word[0] != "_"]


def api_reference(*modules: ModuleType) -> str:
    """Document the `entries`, by area."""
    areas: dict[str, dict[str, Any]] = {title: {} for title in (*AREAS.values(), OTHER)}
    for name, item in entries(*modules).items():
        home = item.__module__ if callable(item) else name
        areas[AREAS.get(home.removeprefix("fitscore.").split(".")[0], OTHER)][name] = item
    return "\n\n".join(part for title, items in areas.items() for part in _area(title, items))


def _area(title: str, items: dict[str, Any]) -> Iterator[str]:
    if not items:
        return
    callables = {name: item for name, item in items.items() if callable(item)}
    constants = {name: item for name, item in items.items() if name not in callables}
    yield f"## {title}"
    yield _table(
        "Purpose",
        {f"[`{name}`](#{name})": _summary(item) for name, item in callables.items()}
        | {f"[`{name}`]{{#{name} .api-entry}}": f"`{item!r}`" for name, item in constants.items()},
    )
    for name, item in callables.items():
        yield f"### `{name}` {{#{name} .api-entry}}"
        if bases := [base for base in getattr(item, "__bases__", ()) if _is_exported(base)]:
            yield f"Has everything that `{bases[0].__name__}` has."
        yield from _entry(name, item)
        for member, value in _members(item).items():
            yield f"#### `{item.__name__}.{member}` {{#{item.__name__}.{member} .api-entry}}"
            yield from _entry(member, value)


def _is_exported(kind: type) -> bool:
    return _is_ours(kind) and kind.__name__ in sys.modules["fitscore"].__all__


def _table(heading: str, rows: dict[str, str]) -> str:
    lines = [f"| {name} | {text.replace('|', r'\|')} |" for name, text in rows.items()]
    return "\n".join([f"| Name | {heading} |", "|---|------|", *lines])


def _summary(item: Any) -> str:
    return " ".join((inspect.getdoc(item) or "").split("\n\n")[0].split())


def _members(item: Any) -> dict[str, Any]:
    """Return a class's documented methods and properties, less those of an exported parent."""
    if not _is_ours(item):
        return {}
    parents = [kind for kind in item.__mro__[1:] if _is_exported(kind)]
    return {
        name: getattr(item, name)
        for kind in filter(_is_ours, item.__mro__)
        for name, value in vars(kind).items()
        if not name.startswith("_")
        and not any(hasattr(parent, name) for parent in parents)
        and _is_for_users(getattr(item, name))
    }


def _is_for_users(member: Any) -> bool:
    """A member that gives one of the package's inner objects is there for its other modules."""
    unexported = [kind for kind in _returned(member) if not _is_exported(kind)]
    if isinstance(member, property | cached_property):
        return bool(inspect.getdoc(member)) and not unexported
    is_inner = any(kind.__module__.startswith(INNER) for kind in unexported)
    return inspect.isroutine(member) and bool(inspect.getdoc(member)) and not is_inner


def _sections(item: Any) -> list[griffe.DocstringSection]:
    return griffe.parse_numpy(griffe.Docstring(inspect.getdoc(item) or ""), warnings=False)


def examples(name: str, item: Any) -> dict[str, str]:
    """Return the example of an entry and of each of its members, as programs."""
    members = {f"{name}.{member}": value for member, value in _members(item).items()}
    programs = {key: _example(value) for key, value in ({name: item} | members).items()}
    return {key: program for key, program in programs.items() if program}


def _example(item: Any) -> str:
    function = getattr(item, "fget", None) or getattr(item, "func", item)
    parts = [part for s in _sections(item) if s.kind == "examples" for part in s.value]
    return script(parts, vars(sys.modules[function.__module__])) if parts else ""


def _entry(name: str, item: Any) -> Iterator[str]:
    sections = _sections(item)
    # A class with no documented parameters is one that users receive, and never call.
    has_parameters = any(section.kind == "parameters" for section in sections)
    if callable(item) and (has_parameters or not inspect.isclass(item)):
        yield f"```{{.python .signature}}\n{signature(name, item)}\n```"
    for section in sections:
        if section.kind != "examples":
            yield from _section(section)
    said = [str(part.annotation) for s in sections if s.kind == "returns" for part in s.value]
    if kinds := [kind.__name__ for kind in _returned(item) if kind.__name__ not in said]:
        yield f"For the result, see {' and '.join(f'`{kind}`' for kind in kinds)}."
    if example := _example(item):
        yield "[Example]{.api-label}"
        yield f"```python\n{example}\n```"


def signature(name: str, item: Any) -> str:
    """Write a call with its defaults. The docstring says more than the annotations would."""
    full = inspect.signature(item)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in full.parameters.values()
        if parameter.name != "self"
    ]
    return name + inspect.Signature(parameters).format(max_width=LINE_LENGTH - len(name))


def _section(section: griffe.DocstringSection) -> Iterator[str]:
    if section.kind == "text":
        yield section.value
        return
    yield f"[{section.title or section.kind.value.capitalize()}]{{.api-label}}"
    if section.kind == "admonition":
        yield section.value.description
    else:
        for item in section.value:
            term = getattr(item, "name", None) or item.annotation
            description = item.description.strip().replace("\n", "\n    ")
            yield f"`{term}`\n:   {description}" if description else f"`{term}`"
