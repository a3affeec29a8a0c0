"""Expressions and statements written back out, as plain text and as LaTeX."""

import re
import unicodedata
from collections.abc import Container

from fitscore.language.derived import Columns, Derived, Level, Rescaled
from fitscore.language.expression import Node, fold, number
from fitscore.language.parser import Statement

_SUM, _PRODUCT, _POWER, _ATOM = range(4)
_BINARY = {
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "matmul": ("@", _PRODUCT),
    "pow": ("**", _POWER),
}
_GREEK = re.compile(
    "alpha|beta|[gG]amma|[dD]elta|epsilon|zeta|eta|[tT]heta|iota|kappa|[lL]ambda|mu|nu|[xX]i|[pP]i"
    "|rho|[sS]igma|tau|[uU]psilon|[pP]hi|chi|[pP]si|[oO]mega"
)

LATEX_ESCAPES = (
    {sign: f"\\{sign}" for sign in "_{}$&#%"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}"}
)
# KaTeX has no middle dot in text.
_ESCAPES = str.maketrans(LATEX_ESCAPES | {"`": "'", "·": "."})
_LINE_OF_TERMS, _MOST_TERMS = 50, 60

type _Written = tuple[str, int]


def _number(value: float) -> str:
    return f"{value:.12g}"


def _bracketed(part: _Written, needed: int, left: str = "(", right: str = ")") -> str:
    return part[0] if part[1] >= needed else f"{left}{part[0]}{right}"


def _plain(node: Node, args: list[_Written]) -> _Written:
    if node.op == "number":
        return _number(node.value), _ATOM if node.value >= 0 else _SUM
    if node.op == "statistic" and node.value[0] == "logit_sd":
        return plain(node.value[1]), _ATOM
    if node.op == "statistic":
        return f"{node.value[0]}({plain(node.value[1])})", _ATOM
    if not args:
        return node.value if isinstance(node.value, str) else node.value[0], _ATOM
    if node.op == "take":
        return f"{args[0][0]}[{args[1][0]}]", _ATOM
    if node.op in _BINARY:
        symbol, level = _BINARY[node.op]
        text = f"{_bracketed(args[0], level)} {symbol} {_bracketed(args[1], level + 1)}"
    elif node.op == "neg":
        text, level = f"-{_bracketed(args[0], _PRODUCT)}", _SUM
    else:
        text, level = f"{node.op}({', '.join(text for text, _ in args)})", _ATOM
    return text, level


def _short(node: Node, args: list[_Written]) -> _Written:
    text, level = _plain(node, args)
    return (text if len(text) < 100 or not args else f"{text[:90]}..."), level


def plain(node: Node) -> str:
    """Write a resolved expression for a message, cut short if it is long."""
    return fold(node, _short, {})[0]


def in_full(node: Node) -> str:
    """Write a resolved expression for the text of a model."""
    return fold(node, _plain, {})[0]


def _letter(name: str) -> str | None:
    """Return the LaTeX for a name that is one Latin or Greek letter."""
    if len(name) == 1 and name.isascii():
        return name if name.isalpha() else None
    if len(name) == 1 and unicodedata.name(name, "").startswith("GREEK"):
        *kind, spelled = unicodedata.name(name).lower().replace("lamda", "lambda").split()
        name = spelled.title() if "capital" in kind else spelled
    name = "lambda" if name == "lam" else name
    return rf"\{name}" if _GREEK.fullmatch(name) else None


def _word(name: str) -> str:
    return rf"\text{{{' '.join(name.split()).translate(_ESCAPES)}}}"


def _symbol(name: str, declared: Container[str]) -> str:
    """Typeset `beta_age` or `b1` with a subscript. A name from the data stays as it is written."""
    if name not in declared:
        return (_letter(name) if len(name) == 1 else None) or _word(name)
    if letter := _letter(name):
        return letter
    parts = re.fullmatch(r"([^\W\d_]+)(?:_(\w+)|(\d+))", name)
    if not parts or not (stem := _letter(parts[1])):
        return _word(name)
    tail = parts[2] or parts[3]
    if tail == "bar":
        return rf"\bar{{{stem}}}"
    subscript = tail if tail.isascii() and tail.isdigit() else _letter(tail) or _word(tail)
    return f"{stem}_{{{subscript}}}"


def _typeset(root: Node, declared: Container[str]) -> str:
    def wrapped(part: _Written, needed: int) -> str:
        tall = r"\frac" in part[0]
        return _bracketed(part, needed, *((r"\left(", r"\right)") if tall else "()"))

    def visit(node: Node, args: list[_Written]) -> _Written:
        match node.op:
            case "number":
                digits, _, power = _number(node.value).partition("e")
                if power:
                    return rf"{digits} \times 10^{{{int(power)}}}", _SUM
                return digits, _ATOM if node.value >= 0 else _SUM
            case "name":
                return _symbol(node.value, declared), _ATOM
            case "indexed":
                columns = node.value[2].columns if node.value[2:] else [node.value[1]]
                index = ", ".join(_symbol(column, declared) for column in columns)
                return f"{{{_symbol(node.value[0], declared)}}}_{{[{index}]}}", _ATOM
            case "derived":
                return _derived(node.value, declared), _ATOM
            case "logit_sd":
                return rf"{_word(node.op)}({args[0][0]},\ {args[1][0]})", _ATOM
            case "add" | "sub":
                return f"{args[0][0]} {_BINARY[node.op][0]} {wrapped(args[1], _PRODUCT)}", _SUM
            case "mul" | "matmul":
                left, right = wrapped(args[0], _PRODUCT), wrapped(args[1], _PRODUCT)
                # Words or digits side by side would read as one name or one number.
                run_together = right[0].isdigit() or (
                    r"\text" in left and not right.lstrip("{").startswith(("(", r"\left"))
                )
                return f"{left} {r'\cdot' if run_together else r'\,'} {right}", _PRODUCT
            case "div":
                return rf"\frac{{{args[0][0]}}}{{{args[1][0]}}}", _POWER
            case "pow":
                return f"{{{wrapped(args[0], _ATOM)}}}^{{{args[1][0]}}}", _POWER
            case "neg":
                return f"-{wrapped(args[0], _PRODUCT)}", _SUM
            case "sqrt":
                return rf"\sqrt{{{args[0][0]}}}", _POWER
            case "mean":
                return rf"\overline{{{args[0][0]}}}", _ATOM
        name = r"\operatorname{logit}^{-1}" if node.op == "inv_logit" else _operator(node.op)
        return name + wrapped(args[0], _ATOM + 1), _ATOM

    return fold(root, visit, {})[0]


def _derived(made: Derived, declared: Container[str]) -> str:
    if isinstance(made, Rescaled):
        return f"{_operator(made.function)}({_symbol(made.source, declared)})"
    if isinstance(made, Level):
        return f"[{_word(made.column)} = {_word(made.level)}]"
    if not isinstance(made, Columns):
        return _word(made.name)
    if not (first := made.terms[0][0]).label and first.basis:
        x = _typeset(first.node, declared)
        return rf"{_operator(str(first.basis))}({x},\ {first.basis.width})"
    terms = [] if made.intercept else ["0"]
    terms += [
        " * ".join(f"C({x.label})" if x.is_category else x.label for x in term)
        for term in made.terms[:_MOST_TERMS]
    ]
    rows = [""]
    for term in terms + (
        [f"and {len(made.terms) - _MOST_TERMS:,} more"] if made.terms[_MOST_TERMS:] else []
    ):
        if rows[-1] and len(rows[-1] + term) > _LINE_OF_TERMS:
            rows.append("")
        rows[-1] += f"{term}, "
    rows[-1] = rows[-1].removesuffix(", ")
    lines = " \\\\\n&\\qquad ".join(map(_word, rows))
    return f"{_operator('columns')}({lines})"


def _operator(name: str) -> str:
    return rf"\operatorname{{{name}}}"


def latex(
    statements: list[Statement], declared: Container[str], constants: dict[str, float]
) -> str:
    """Typeset a model as an aligned block. `declared` holds the names that are not data."""
    rows = []
    for statement in statements:
        left = ", ".join(_typeset(target, declared) for target in statement.targets)
        right = ",\\ ".join(_typeset(node, declared) for node in statement.expressions)
        left = _derived(statement.level, declared) if statement.level else left
        left = f"{_operator(statement.link)}({left})" if statement.link else left
        if statement.distribution:
            brackets = (r"\left(", r"\right)") if r"\frac" in right else "()"
            call = _operator(statement.named_prior or statement.distribution.name) + right.join(
                brackets
            )
            rows.append(rf"{left} &\sim {call}")
        else:
            rows.append(f"{left} &= {right}")
    for name, value in constants.items():
        rounded = number(float(f"{value:.4g}"))
        rows.append(f"{_symbol(name, declared)} &= {_typeset(rounded, declared)}")
    return "$$\n\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}\n$$"
