"""A watch's status, in numbers and in plain sentences."""

import time

from algorithms.errors import Notice, quote
from algorithms.monitoring.counts import ERRORS, LABELLED, Count, TargetClaim
from algorithms.monitoring.live import LiveTests, error_interval, lead_interval
from algorithms.theory.wording import percent, percent_up
from service.monitoring.schemas import ChallengerStatus, Kind, LiveError, MonitorStatus
from service.monitoring.watches import Watch
from service.web.answers import timestamp

_ASSUMPTIONS = (
    "Rows are independent of one another, and labels are true.",
    "The order of requests is unrelated to how hard their rows are. Within a request, rows are shuffled.",
)
_AT_RANDOM = "Rows without a label are left out, on your word that labels are missing at random."
_WELL_LABELLED = 0.9


def _caveat(watch: Watch, rows: int) -> str | None:
    """Why a finding from the first so many rows is only an estimate, if it is."""
    if (dependence := watch.dependence) and dependence.first_place < rows:
        return dependence.reason
    return _AT_RANDOM if watch.settings.missing_labels == "random" else None


def _kind(caveat: str | None) -> Kind:
    return "estimate" if caveat else "guarantee"


def _live_error(watch: Watch, tests: LiveTests, target: int) -> LiveError:
    way, claims = watch.settings.missing_labels, watch.terms.claims
    labelled, errors = round(tests.totals[LABELLED][target]), round(tests.totals[ERRORS][target])
    low, high = error_interval(tests.totals, target, way, watch.alpha / len(claims))
    rows, seconds = tests.alarm(target, way) or (None, None)
    return LiveError(
        bound=claims[target].bound,
        rows=round(tests.totals[Count.ROWS]),
        labelled=labelled,
        errors=errors,
        observed=errors / labelled if labelled else None,
        low=low,
        high=high,
        refuted_at_row=rows,
        refuted_at=timestamp(seconds),
    )


def _errs(claim: TargetClaim, several: bool) -> str:
    about = f" about {quote(claim.name)}" if several else ""
    return f"wrong{about}" if claim.classes else f"outside its interval{about}"


def _refuted(watch: Watch, claim: TargetClaim, error: LiveError, caveat: str | None) -> str:
    errs, bound = _errs(claim, len(watch.terms.claims) > 1), percent_up(claim.bound or 0)
    stretch = f"over a stretch up to row {error.refuted_at_row:,}"
    found = f"{stretch}, the model was {errs} more often than the certified {bound}"
    if caveat:
        return f"The certificate seems not to hold: {found}. This is an estimate, so the gate stays open."
    return (
        f"The certificate no longer holds: {found}. The chance of a false alarm is at most {percent_up(watch.alpha)}."
    )


def _so_far(claims: tuple[TargetClaim, ...], errors: list[LiveError]) -> str:
    found = [
        f"{_errs(claim, len(claims) > 1)} on {percent(error.observed)} of {error.labelled:,} labelled rows"
        + ("" if claim.bound is None else f", against a bound of {percent_up(claim.bound)}")
        for claim, error in zip(claims, errors, strict=True)
        if error.observed is not None and (claim.classes or claim.bound is not None)
    ]
    if found:
        return f" The model was {'; '.join(found)}."
    return " No row has a label yet." if errors and not any(error.labelled for error in errors) else ""


def describe_challenger(watch: Watch, tests: LiveTests) -> ChallengerStatus | None:
    """The state of the contest, if there is one."""
    if watch.contest is None:
        return None
    way, totals = watch.settings.missing_labels, tests.totals
    rows, labelled, failed = (round(totals[count]) for count in (Count.COMPARED, Count.JUDGED, Count.FAILED))
    verdict, caveat = tests.verdict(way), _caveat(watch, watch.record.places)
    pair = f"Version {watch.contest.version} {{}} than version {watch.terms.version}"
    if verdict == "undecided":
        statement = f"{pair.format('is not yet shown to be better or worse')}, after {labelled:,} labelled rows."
    elif caveat:
        statement = f"{pair.format(f'seems {verdict}')}. This is an estimate. {caveat}"
    else:
        chance = percent_up(watch.contest_alpha)
        statement = f"{pair.format(f'is {verdict}')}. The chance that this is wrong is at most {chance}."
    if failed:
        statement += f" It could not answer {failed:,} of {rows:,} rows; check that requests carry all its inputs."
    low, high = lead_interval(totals, way, watch.contest_alpha)
    return ChallengerStatus(
        version=watch.contest.version,
        verdict=verdict,
        kind=_kind(caveat),
        statement=statement,
        rows=rows,
        labelled=labelled,
        failed=failed,
        lead=totals[Count.GAIN] / labelled if labelled else None,
        low=low,
        high=high,
        alpha=watch.contest_alpha,
    )


def _warnings(watch: Watch, errors: list[LiveError]) -> list[Notice]:
    warnings = []
    bounded = [(error.labelled / error.rows, error.bound) for error in errors if error.bound and error.labelled]
    if bounded and watch.settings.missing_labels == "worst_case" and min(bounded)[0] < _WELL_LABELLED:
        share, bound = min(bounded)
        needed = f"above {percent(bound / share)}" if bound < share else "higher than any can be"
        message = (
            f"Only {percent(share)} of rows have a label, and the rest count as right. Unless the labels favour "
            f"mistakes, an alarm takes an error {needed}. If they are missing at random, say so in missing_labels."
        )
        warnings.append(Notice("few_labels", message))
    if dependence := watch.dependence:
        warnings.append(Notice("dependent_rows", f"{dependence.reason} Later alarms, and drift, may be false."))
    if watch.terms.no_drift:
        warnings.append(Notice("no_drift_reference", watch.terms.no_drift))
    return warnings


def describe(watch: Watch, tests: LiveTests) -> MonitorStatus:
    """The status after these tests."""
    record, claims = watch.record, watch.terms.claims
    errors = [_live_error(watch, tests, target) for target in range(len(claims))]
    alarms = [(error.refuted_at_row, target) for target, error in enumerate(errors) if error.refuted_at_row]
    caveat = _caveat(watch, min(alarms)[0] if alarms else record.places)
    if alarms:
        status, statement = "refuted", _refuted(watch, claims[min(alarms)[1]], errors[min(alarms)[1]], caveat)
    elif any(claim.bound is not None for claim in claims):
        status, statement = "unrefuted", f"Nothing so far refutes the certificate.{_so_far(claims, errors)}"
    else:
        status, statement = "no_certificate", f"This version has no certificate to test.{_so_far(claims, errors)}"
    return MonitorStatus(
        model=watch.terms.model,
        version=watch.terms.version,
        status=status,
        kind=_kind(caveat),
        statement=statement,
        rows=record.rows,
        labelled=record.labelled,
        dropped=record.dropped,
        error=errors[0] if len(errors) == 1 else None,
        targets={claim.name: error for claim, error in zip(claims, errors, strict=True)} if len(errors) > 1 else None,
        drift=record.drift,
        challenger=describe_challenger(watch, tests),
        alpha=watch.alpha,
        assumptions=[*filter(None, [caveat]), *_ASSUMPTIONS],
        warnings=_warnings(watch, errors),
        updated_at=timestamp(time.time()),
    )
