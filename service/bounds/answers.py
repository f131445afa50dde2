"""Solves a bound and puts the result into fields and a sentence."""

from dataclasses import asdict, dataclass
from decimal import Decimal

from algorithms.errors import InputError, Notice, quote
from algorithms.schema import Json
from algorithms.theory.bound import NO_ERRORS, Bound, Solution, solve
from algorithms.theory.capacity import Capacity
from algorithms.theory.wording import confidence, percent_down, percent_up
from service.bounds.schemas import BoundAnswer, EpsilonBoundAnswer, EpsilonQuestion, UpperQuestion


@dataclass(frozen=True)
class ClassCapacity:
    """The capacity and the number of labels of a request's hypothesis class, and the warnings from finding them."""

    capacity: Capacity
    labels: int = 2
    notices: tuple[Notice, ...] = ()


_UNSTATED = ClassCapacity(Capacity())


def answer_in_upper(bound: Bound, question: UpperQuestion, hypotheses: ClassCapacity = _UNSTATED) -> BoundAnswer:
    """Solves a bound on the true error itself."""
    solution = solve(bound, question.m, question.upper, question.delta)
    lower = bound.lower(solution.m, solution.ln_delta)
    return BoundAnswer(**_fields(bound, solution, lower, solution.target, hypotheses))


def answer_in_epsilon(
    bound: Bound, question: EpsilonQuestion, hypotheses: ClassCapacity = _UNSTATED
) -> EpsilonBoundAnswer:
    """Solves a bound on the gap between the true error and the training error."""
    observed = question.train_error
    if NO_ERRORS in bound.conditions:
        if observed:
            message = (
                f"{quote(bound.name)} holds only for a hypothesis with no training errors, and train_error "
                f"is {observed}. Use 'hoeffding' for a finite class, or else 'vc_relative'."
            )
            raise InputError("training_errors", message, ["body", "train_error"])
        observed = 0.0
    solution = solve(bound, question.m, question.epsilon, question.delta)
    epsilon = solution.target
    upper = None if observed is None else min(1.0, _add(observed, epsilon))
    lower = None if observed is None or not bound.two_sided else max(0.0, _add(observed, -epsilon))
    return EpsilonBoundAnswer(epsilon=epsilon, **_fields(bound, solution, lower, upper, hypotheses))


def _add(a: float, b: float) -> float:
    """Adds the numbers as written. In doubles, 0.05 + 0.1 would be rounded up to 15.1%."""
    return float(Decimal(str(a)) + Decimal(str(b)))


def _fields(
    bound: Bound, solution: Solution, lower: float | None, upper: float | None, hypotheses: ClassCapacity
) -> Json:
    # Without a training error, the best case is that it is 0.
    reach = solution.target if upper is None else upper
    vacuous = reach >= 1 or solution.delta >= 1
    warnings = list(hypotheses.notices)
    if not vacuous and reach >= (guessing := 1 - 1 / hypotheses.labels):
        message = f"Guessing at random among {hypotheses.labels:,} labels errs {percent_up(guessing)} of the time"
        warnings.append(Notice("no_better_than_guessing", f"{message}, which this bound does not improve on."))
    return {
        "bound": bound.name,
        "kind": bound.kind,
        "vacuous": vacuous,
        "statement": _vacuous_statement(solution) if vacuous else _statement(bound, solution, lower, upper),
        "formula": bound.formula,
        "assumptions": bound.conditions,
        "warnings": warnings,
        "solved_for": solution.solved_for,
        "m": solution.m,
        "delta": solution.delta,
        "ln_delta": solution.ln_delta,
        "upper": upper,
        "lower": lower,
        **asdict(hypotheses.capacity),
    }


def _statement(bound: Bound, solution: Solution, lower: float | None, upper: float | None) -> str:
    subject = bound.subject
    if NO_ERRORS in bound.conditions:
        subject += " that makes no training errors"
    elif upper is not None and bound.solved_in == "epsilon":
        subject += " with this training error"
    if upper is None:
        gap = percent_up(solution.target).replace("%", " percentage points")
        extent = f"within {gap} of" if bound.two_sided else f"at most {gap} above"
        extent += " its training error"
    elif lower is None:
        extent = f"of at most {percent_up(upper)}"
    else:
        extent = f"between {percent_down(lower)} and {percent_up(upper)}"
    opening = "With" if bound.kind == "guarantee" else "This is no theorem, but the formula claims that with"
    claim = (
        f"{opening} {confidence(solution.delta)} confidence, given {_rows(solution)}, "
        f"{subject} has a true error {extent}."
    )
    if solution.solved_for == "m" and upper is not None and NO_ERRORS not in bound.conditions:
        return f"{claim} The plan holds only if the error then observed is no more than the one given."
    return claim


def _vacuous_statement(solution: Solution) -> str:
    cause = "its chance of failing reaches 1" if solution.delta >= 1 else "it allows a true error of 100%"
    return f"Given {_rows(solution)}, the bound says nothing: {cause}."


def _rows(solution: Solution) -> str:
    return "1 row" if solution.m == 1 else f"{solution.m:,} rows"
