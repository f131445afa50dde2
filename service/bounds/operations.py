"""Builds the bound that each kind of request asks about, and solves it."""

import math

from algorithms.errors import InputError, Notices, listing, quote
from algorithms.schema import Schema
from algorithms.theory import boosting
from algorithms.theory.bound import TrainingError
from algorithms.theory.capacity import Capacity, capacity_of
from algorithms.theory.finite import Haussler, Hoeffding
from algorithms.theory.single import OccamKl
from algorithms.theory.vc import Vc, VcBound, VcLecture, VcRelative
from algorithms.theory.wording import percent_up
from service.bounds import schemas
from service.bounds.answers import ClassCapacity, answer_in_epsilon, answer_in_upper


def haussler(form: type[Haussler], request: schemas.FiniteClassRequest) -> schemas.EpsilonBoundAnswer:
    """Solves either form of the bound for a consistent hypothesis of a finite class."""
    ln_h, hypotheses = _size(request)
    return answer_in_epsilon(form(ln_h), request, hypotheses)


def hoeffding(request: schemas.HoeffdingRequest) -> schemas.EpsilonBoundAnswer:
    """Solves the bound for any hypothesis of a finite class."""
    ln_h, hypotheses = _size(request)
    return answer_in_epsilon(Hoeffding(ln_h, request.sides), request, hypotheses)


def vc(form: type[VcBound], request: schemas.VcRequest) -> schemas.EpsilonBoundAnswer:
    """Solves one of the bounds that need only a VC dimension."""
    vc_dim, hypotheses = _dimension(request)
    return answer_in_epsilon(form(vc_dim), request, hypotheses)


def vc_lecture(request: schemas.VcRequest) -> schemas.VcLectureAnswer:
    """Solves the formula as it is often printed, and the proved bound beside it."""
    printed = vc(VcLecture, request)
    try:
        proved = vc(Vc, request)
    except InputError:  # The request has just proved sound, so only its target can be out of reach.
        proved = None
    return schemas.VcLectureAnswer(**dict(printed), proved=proved)


def vc_relative(request: schemas.VcRelativeRequest) -> schemas.BoundAnswer:
    """Solves the VC bound that tightens as the training error falls."""
    vc_dim, hypotheses = _dimension(request)
    return answer_in_upper(VcRelative(vc_dim, _training_error(request)), request, hypotheses)


def occam_kl(request: schemas.OccamKlRequest) -> schemas.BoundAnswer:
    """Solves Occam's bound in its Kullback-Leibler form."""
    return answer_in_upper(OccamKl(_training_error(request), request.bits), request)


def adaboost_training(request: schemas.AdaBoostTrainingRequest) -> schemas.AdaBoostTrainingAnswer:
    """Bounds the training error after the given rounds, or the rounds that bring it to zero."""
    product = exponential = rounds = None
    match request.round_errors, request.m, request.edge:
        case list(errors), None, None:
            product, exponential = boosting.product_bound(errors), boosting.exponential_bound(errors)
            statement = f"After round {len(errors):,}, the training error is at most {percent_up(product)}."
        case None, int(m), float(edge):
            rounds = boosting.rounds_to_fit(m, edge)
            statement = f"If every round has an edge of {edge}, no training error outlasts round {rounds:,}."
        case _:
            raise InputError("choose_one", "Give either round_errors, or both m and edge.")
    return schemas.AdaBoostTrainingAnswer(
        bound=boosting.NAME,
        kind="guarantee",
        vacuous=product == 1,
        statement=statement,
        formula=boosting.FORMULA,
        assumptions=list(boosting.CONDITIONS),
        warnings=[],
        product=product,
        exponential=exponential,
        rounds=rounds,
    )


def require_one(request: Schema, *fields: str) -> None:
    """Raises unless the request gives exactly one of these fields."""
    given = [field for field in fields if getattr(request, field) is not None]
    if len(given) != 1:
        found = f"the body has {listing(given)}" if given else "the body has none"
        raise InputError("choose_one", f"Give exactly one of {listing(fields)}; {found}.")


def _size(request: schemas.FiniteClassRequest) -> tuple[float, ClassCapacity]:
    require_one(request, "h_size", "ln_h", "hypothesis_class")
    if (named := request.hypothesis_class) is None:
        ln_h = request.ln_h or math.log(request.h_size or 1)
        # A larger one may have lost digits on its way here, as a double.
        is_exact = request.h_size is not None and request.h_size % 1 == 0 and request.h_size < 2**53
        return ln_h, ClassCapacity(Capacity(ln_h, int(request.h_size or 1) if is_exact else None))
    hypotheses = _measure(named)
    if hypotheses.capacity.ln_h is None:
        message = f"The class {quote(named.name)} is infinite. Use a VC bound, such as 'vc_vapnik'."
        raise InputError("infinite_class", message, ["body", "hypothesis_class", "name"])
    return hypotheses.capacity.ln_h, hypotheses


def _dimension(request: schemas.VcRequest | schemas.VcRelativeRequest) -> tuple[int, ClassCapacity]:
    require_one(request, "vc_dim", "hypothesis_class")
    named = request.hypothesis_class
    hypotheses = ClassCapacity(Capacity(vc_dim=request.vc_dim)) if named is None else _measure(named)
    if hypotheses.capacity.vc_dim is None:
        message = "VC bounds hold for two labels only. Use 'hoeffding' or 'occam_binomial' for more."
        raise InputError("two_classes_only", message, ["body", "hypothesis_class", "classes"])
    return hypotheses.capacity.vc_dim, hypotheses


def _measure(named: schemas.HypothesisClass) -> ClassCapacity:
    with Notices() as notices:
        capacity = capacity_of(**named.model_dump(exclude_none=True))
    return ClassCapacity(capacity, named.classes, tuple(notices))


def _training_error(request: schemas.VcRelativeRequest | schemas.OccamKlRequest) -> TrainingError:
    require_one(request, "errors", "train_error")
    return TrainingError(request.errors or 0, request.train_error or 0.0)
