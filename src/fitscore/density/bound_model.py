"""What the checks and the log density read of a `Problem`, which is built from them."""

from typing import Protocol, Self

from fitscore.arrays import IntArray
from fitscore.density.protocols import AnyProblem
from fitscore.density.table import Table
from fitscore.language.distributions import Distribution
from fitscore.language.expression import Node
from fitscore.language.operations import Value
from fitscore.language.structure import Structure


class BoundModel(AnyProblem, Protocol):
    structure: Structure
    table: Table
    statistics: dict[Node, Value]

    @property
    def distribution(self) -> Distribution: ...

    @property
    def has_outcome(self) -> bool: ...

    def known(self, node: Node) -> Value: ...

    def rows(self, positions: IntArray) -> Self: ...
