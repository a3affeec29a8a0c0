"""Writing the lines of the model that a formula stands for, once it has met its data."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Protocol

from fitscore.inputs.columns import Named
from fitscore.language import formula_data, quoting
from fitscore.language.derived import Factor, codes_of, codings
from fitscore.language.distributions import DISTRIBUTIONS
from fitscore.language.formula_terms import Group, Piece, Reading, Terms, columns_in, read
from fitscore.language.group_terms import Effect, GroupLines
from fitscore.language.model import Model, restored
from fitscore.language.outcomes import transformed
from fitscore.language.quoting import word_for
from fitscore.language.shrinkage import Outcome

MOST_CORRELATED = 8


@dataclass(frozen=True)
class _Family:
    distribution: str
    # In these, braces hold the names that the writer supplies.
    arguments: str
    link: str = ""
    priors: tuple[str, ...] = ()


_SIGMA = "{sigma} ~ Exponential(1 / {spread})"
FAMILIES = {
    "normal": _Family("Normal", "{mu}, {sigma}", "", (_SIGMA,)),
    "student": _Family("StudentT", "{nu}, {mu}, {sigma}", "", (_SIGMA, "{nu} ~ Gamma(2, 0.1)")),
    "lognormal": _Family("LogNormal", "{mu}, {sigma}", "", (_SIGMA,)),
    "gamma": _Family("Gamma", "{shape}, {shape} / {mu}", "log", ("{shape} ~ Exponential(1)",)),
    "bernoulli": _Family("Bernoulli", "{mu}", "logit"),
    "binomial": _Family("Binomial", "{trials}, {mu}", "logit"),
    "poisson": _Family("Poisson", "{mu}", "log"),
    "negative_binomial": _Family(
        "NegativeBinomial", "{mu}, {alpha}", "log", ("{alpha} ~ Exponential(1)",)
    ),
}


class Options(Protocol):
    """The arguments of a `Formula`."""

    @property
    def text(self) -> str: ...
    @property
    def family(self) -> str: ...
    @property
    def prior(self) -> str: ...
    @property
    def r2(self) -> float: ...
    @property
    def relevant(self) -> float | None: ...
    @property
    def trials(self) -> str | int | None: ...


class Writer:
    """Writes a formula's model. Until the last step, whatever needs quotes is a hidden word."""

    def __init__(self, formula: Options, data: Named) -> None:
        self.formula, self.family = formula, FAMILIES[formula.family]
        self._taken = {*data, read(formula.text).outcome}
        trials = [formula.trials] if isinstance(formula.trials, str) else []
        bare = read(formula.text)
        # `prior` needs no outcome, unless the priors take their scale from it.
        is_needed = bare.outcome in data or not self.family.link or formula.prior != "weak"
        self._outcomes = [bare.outcome] if is_needed else []
        formula_data.require([*self._outcomes, *bare.named, *trials], data)
        self.reading: Reading = read(formula.text, tuple(x for x in data if x not in trials))
        self._look(data, trials)
        self.shown: dict[str, str] = {}

    def _look(self, data: Named, trials: list[str]) -> None:
        reading = self.reading
        every = [reading.fixed, *(group.effects for group in reading.groups)]
        pieces = dict.fromkeys(x for terms in every for term in terms.terms for x in term)
        by = [name for group in reading.groups for name in group.columns]
        amounts = [*trials, *(name for text in reading.offsets for name in columns_in(text))]
        used = [*self._outcomes, *(name for piece in pieces for name in piece.columns)]
        self.columns = formula_data.look_at([*used, *by, *amounts], data)
        for piece in pieces:
            if "(" not in piece.text:
                if (column := self.columns[piece.factor.label]).kind == "text":
                    formula_data.check_category(column)
            elif not piece.factor.is_category:
                amounts += piece.columns
        for name in amounts:
            formula_data.check_numbers(self.columns[name])
        for name in (group.columns[0] for group in reading.groups if len(group.columns) == 1):
            formula_data.check_groups(self.columns[name], has_noise=not self.family.link)

    def fresh(self, name: str) -> str:
        """Return a name that neither a column nor another part of the model has."""
        return quoting.fresh_name(name, self._taken)

    def _outcome(self) -> str:
        """Return the left side of the likelihood."""
        reading, family = self.reading, self.formula.family
        column, y = self.columns.get(reading.outcome), word_for(reading.outcome)
        if column is None:
            return y
        if (level := formula_data.modelled_level(column, family)) is not None:
            return f"level({y}, {quoting.level_word(level)})"
        name, transform = self.family.distribution, reading.transform
        distribution = transformed(transform, name) if transform else DISTRIBUTIONS[name]
        formula_data.check_outcome(column, family, transform, distribution)
        return f"{transform}({y})" if transform else y

    def _coded(self, terms: Terms) -> list[tuple[Piece, ...]]:
        """Mark as categories the columns that hold no numbers."""

        def coded(piece: Piece) -> Piece:
            column = None if "(" in piece.text else self.columns[piece.factor.label]
            if column is None or column.kind == "number":
                return piece
            return Piece(f"C({piece.text})", replace(piece.factor, node=codes_of(column.name)))

        distinct = {}
        for term in terms.terms:
            pieces = tuple(dict.fromkeys(map(coded, term)))
            distinct[frozenset(pieces)] = pieces
        return list(distinct.values())

    def model(self) -> Model:
        formula, family, reading = self.formula, self.family, self.reading
        left = self._outcome()
        y = f"log({left})" if formula.family == "lognormal" else left
        spread = None if family.link else f"sd({y})"
        names = {x: self.fresh(x) for x in ("sigma", "nu", "shape", "alpha")}
        mu = self.fresh("p" if family.link == "logit" else "mu")
        trials = word_for(formula.trials) if isinstance(formula.trials, str) else formula.trials
        fill = {**names, "mu": mu, "trials": trials, "spread": spread}

        offset = self.fresh("offset") if reading.offsets else None
        outcome = Outcome(f"{y} / {trials}" if trials else y, family.link)
        terms, definitions, priors = self._regression(outcome, offset)
        groups = GroupLines()
        for group in reading.groups:
            groups.add(self._effects(group), group.columns, group.correlated, spread, self.fresh)
        if len(set(groups.effects.values())) < len(groups.effects):
            raise reading.line.error("two group terms give the same effect. Keep one of them.")
        if not terms and not groups.terms:
            raise reading.line.error("nothing is left to estimate. Keep the intercept: `y ~ 1`.")
        if offset:
            definitions.append(f"{offset} = {' + '.join(reading.offsets)}")
        predictor = " + ".join([*terms, *groups.terms, *filter(None, [offset])])
        lines = [
            f"{left} ~ {family.distribution}({family.arguments.format(**fill)})",
            f"{f'{family.link}({mu})' if family.link else mu} = {predictor}",
            *definitions,
            *priors,
            *(line.format(**fill) for line in family.priors),
            *groups.lines,
        ]
        own = {name: name for x, name in names.items() if f"{{{x}}}" in family.arguments}
        shown = self.shown | own | groups.scales | groups.effects
        origin = {"formula": dict(vars(formula)), "shown": list(map(list, shown.items()))}
        return restored(quoting.quoted("\n".join(lines)), {}, origin | {"offset": offset})

    def _regression(
        self, outcome: Outcome, offset: str | None
    ) -> tuple[list[str], list[str], list[str]]:
        """Return the terms that all groups share, their definitions and their priors."""
        y, has_intercept = outcome.y, self.reading.fixed.intercept
        coded = [" * ".join(x.text for x in term) for term in self._coded(self.reading.fixed)]
        if self.formula.prior != "weak" and not (coded and has_intercept):
            raise self.reading.line.error(
                f"prior='{self.formula.prior}' shrinks predictors around an intercept, and needs "
                "both. Add what is missing, or keep the weak priors."
            )
        # With no intercept, the coefficients must also reach the outcome's mean.
        spread = f"sd({y})" if has_intercept else f"sqrt(mean({y}**2))"
        wide = "2.5" if outcome.link else f"2.5 * {spread}"
        terms, definitions, priors = [], [], []
        if has_intercept:
            intercept = self.fresh("Intercept")
            a = self.fresh("a") if coded else intercept
            centre = "0" if outcome.link else f"mean({y}{f' - {offset}' if offset else ''})"
            terms.append(a)
            priors.append(f"{a} ~ Normal({centre}, {wide})")
            self.shown[intercept] = intercept
        if coded:
            X, b = self.fresh("X"), self.fresh("b")
            # A named prior adds names such as b_z.
            while self.formula.prior != "weak" and any(x.startswith(f"{b}_") for x in self._taken):
                b = self.fresh(f"b{b}")
            terms.append(f"center({X}) @ {b}" if has_intercept else f"{X} @ {b}")
            definitions.append(f"{X} = columns({'' if has_intercept else '0, '}{', '.join(coded)})")
            if has_intercept:
                definitions.append(f"{intercept} = {a} - sum(mean({X}) * {b})")
            priors.append(f"{b} ~ {self._prior(X, wide, outcome, len(coded))}")
            self.shown[b] = ""
        return terms, definitions, priors

    def _prior(self, X: str, wide: str, outcome: Outcome, count: int) -> str:
        r2, relevant = self.formula.r2, self.formula.relevant
        match self.formula.prior:
            case "shared":
                return f"Normal(0, {outcome.explained(repr(r2))} / (sqrt(ncol({X})) * sd({X})))"
            case "horseshoe":
                relevant = relevant or min(count / 2, max(1, round(count / 5)))
                return f"Horseshoe({relevant:.12g}, {r2!r})"
            case "r2d2":
                return f"R2D2({r2!r}, 3)"
        return f"Normal(0, {wide} / sd({X}))"

    def _effects(self, group: Group) -> list[Effect]:
        terms = self._coded(group.effects)
        texts = {piece.factor: piece.text for term in terms for piece in term}

        def choices(factor: Factor, first: int) -> list[Effect]:
            if not factor.is_category:
                return [Effect(factor.label, texts[factor])]
            column = word_for(factor.label)
            return [
                Effect(f"{factor.label}[{x}]", f"level({column}, {quoting.level_word(x)})")
                for x in self.columns[factor.label].levels()[1][first:]
            ]

        effects = [Effect("Intercept", None)] if group.effects.intercept else []
        factors = [tuple(piece.factor for piece in term) for term in terms]
        most = MOST_CORRELATED if group.correlated else 100
        for _, block in codings(factors, group.effects.intercept):
            for parts in product(*(choices(*pair) for pair in block.items())):
                multiplier = " * ".join(str(part.multiplier) for part in parts)
                effects.append(Effect(":".join(part.label for part in parts), multiplier))
                if len(effects) > most:
                    raise self.reading.line.error(
                        f"a group term may have {MOST_CORRELATED} correlated effects, or 100 "
                        "independent ones, after `||`. For a category f, write `(1 | g:f)`."
                    )
        return effects
