"""Expression graphs.

Equal expressions are one object, so shared parts are computed once and an expression is a cheap
dictionary key. Nothing here recurses: a sum of a thousand terms is a thousand levels deep.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fitscore.language.operations import FUNCTIONS


class Node:
    """An operation on `args`, or a leaf whose kind is `op` and whose identity is `value`."""

    __slots__ = ("__weakref__", "args", "op", "value")

    def __init__(self, op: str, args: tuple["Node", ...], value: Any) -> None:
        self.op = op
        self.args = args
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _intern, (self.op, self.args, self.value)

    def __add__(self, other: "Node | float") -> "Node":
        return apply("add", self, other)

    def __radd__(self, other: float) -> "Node":
        return apply("add", other, self)

    def __sub__(self, other: "Node | float") -> "Node":
        return apply("sub", self, other)

    def __rsub__(self, other: float) -> "Node":
        return apply("sub", other, self)

    def __mul__(self, other: "Node | float") -> "Node":
        return apply("mul", self, other)

    def __rmul__(self, other: float) -> "Node":
        return apply("mul", other, self)

    def __truediv__(self, other: "Node | float") -> "Node":
        return apply("div", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return apply("div", other, self)

    def __neg__(self) -> "Node":
        return apply("neg", self)


_NODES: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def _intern(op: str, args: tuple[Node, ...], value: Any) -> Node:
    key = (op, args, value)
    return _NODES.get(key) or _NODES.setdefault(key, Node(op, args, value))


def leaf(kind: str, value: Any) -> Node:
    return _intern(kind, (), value)


def number(value: float) -> Node:
    return leaf("number", float(value))


def verbatim(op: str, *args: Node) -> Node:
    """Build an operation exactly as written."""
    return _intern(op, args, None)


ZERO, ONE, TWO = number(0), number(1), number(2)


def apply(op: str, *operands: Node | float) -> Node:
    """Build an operation, simplified where that is exact or more accurate."""
    args = tuple([x if isinstance(x, Node) else number(x) for x in operands])
    if all(arg.op == "number" for arg in args):
        with np.errstate(all="ignore"):
            folded = float(FUNCTIONS[op](*[arg.value for arg in args]))
        if np.isfinite(folded):
            return number(folded)
    return _simplified(op, args[0], args[-1]) or _intern(op, args, None)


def is_polynomial_power(node: Node) -> bool:
    """Say whether a node is a power such as `x**3`, which is smooth for every base."""
    if node.op != "pow" or node.args[1].op != "number":
        return False
    return bool(node.args[1].value >= 1 and node.args[1].value % 1 == 0)


def _simplified(op: str, left: Node, right: Node) -> Node | None:
    match op:
        case "add" | "sub" if right is ZERO:
            return left
        case "add" if left is ZERO:
            return right
        case "sub" if left is ZERO:
            return -right
        case "mul" | "div" | "ratio" | "xlogy" if left is ZERO:
            return ZERO
        case "mul" if right is ZERO:
            return ZERO
        case "mul" | "div" | "pow" if right is ONE:
            return left
        case "mul" if left is ONE:
            return right
        case "pow" if right is TWO:
            return verbatim("square", left)
        case "neg" if left.op == "neg":
            return left.args[0]
        case "log" if left.op == "exp":
            return left.args[0]
        case "xlogy" if right.op == "exp":
            return left * right.args[0]
    return None


def walk(roots: Iterable[Node], stop: Container[Node] = ()) -> list[Node]:
    """List each node once, after its arguments. Nodes in `stop` are neither listed nor entered."""
    ordered: list[Node] = []
    seen: set[Node] = set()
    stack = [(root, False) for root in roots][::-1]
    while stack:
        node, entered = stack.pop()
        if entered:
            ordered.append(node)
        elif node not in seen and node not in stop:
            seen.add(node)
            stack.append((node, True))
            for arg in reversed(node.args):
                stack.append((arg, False))
    return ordered


def leaves(roots: Iterable[Node], *kinds: str) -> list[Node]:
    return [node for node in walk(roots) if node.op in kinds]


def fold[T](root: Node, visit: Callable[[Node, list[T]], T], done: dict[Node, T]) -> T:
    """Call `visit(node, results of its arguments)` from the leaves up, remembering in `done`."""
    if root not in done:
        for node in walk([root], done):
            done[node] = visit(node, [done[arg] for arg in node.args])
    return done[root]


def fixed_parts(roots: Sequence[Node], moves: Callable[[Node], bool]) -> list[Node]:
    """List the largest parts of `roots`, other than numbers, that hold no node that `moves`."""
    moving: dict[Node, bool] = {}
    for root in roots:
        fold(root, lambda node, args: any(args) or moves(node), moving)
    below = [arg for node in walk(roots) if moving[node] for arg in node.args]
    return [x for x in dict.fromkeys([*roots, *below]) if not moving[x] and x.op != "number"]


def rebuild(node: Node, args: list[Node]) -> Node:
    return _intern(node.op, tuple(args), node.value) if args else node


def substitute(root: Node, replacements: Mapping[Node, Node]) -> Node:
    return fold(root, rebuild, dict(replacements)) if replacements else root
