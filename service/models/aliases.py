"""Aliases: moving them, on conditions, and keeping their history."""

from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy.orm import Session

from algorithms.errors import InputError, listing, quote, suggestion
from algorithms.schema import Json
from service.errors import Conflict, NotFound
from service.models import gate, refutations, registry
from service.models.certificates import by_target, certificates_at
from service.models.schemas import Alias, AliasRequest, CertifiedFigure, MoveDetails, Version
from service.names import is_name
from service.store.database import Database
from service.store.records import AliasMoveRecord, AliasRecord, VersionRecord
from service.web.answers import timestamp
from service.workspace import Workspace


def _requested_version(session: Session, model: str, request: AliasRequest) -> VersionRecord:
    registry.find_model(session, model)
    try:
        return registry.find_version(session, model, request.version)
    except NotFound as error:
        raise InputError(error.code, error.message, ["version"]) from None


def check_gate(workspace: Workspace, model: str, request: AliasRequest) -> list[CertifiedFigure]:
    """The figures by which the version meets the request's limits. Raises unless it meets them all."""
    database = workspace.resources.database
    with database.read() as session:
        version_id = _requested_version(session, model, request).id
    certificates = certificates_at(workspace, model, request.version, request.delta)
    gate.check_limits_apply(certificates, request)
    with database.read() as session:
        gate.refuse_if_refuted(session, version_id, request)
    return [figure for name, part in certificates.items() for figure in gate.check_certificate(part, request, name)]


def _tasks_by_target(version: Version) -> Mapping[str | None, str]:
    if version.targets:
        return {name: target.task for name, target in version.targets.items()}
    return {next(iter(version.recipe.targets), None): version.task}


def _breaking_changes(old: Version, new: Version) -> Iterator[str]:
    """How a caller of the old version could fail against the new."""
    if _tasks_by_target(old) != _tasks_by_target(new):
        yield "predicts something else"
    # An image's shape is left out, since a caller may send any size.
    old_inputs, new_inputs = ({column.name: column.type for column in version.inputs} for version in (old, new))
    if needed := [name for name, kind in new_inputs.items() if old_inputs.get(name) != kind]:
        yield f"needs other inputs ({listing(needed)})"
    elif list(new_inputs) != list(old_inputs):
        yield "takes its inputs in another number or order, which unnamed rows rely on"
    if lost := [capability for capability in old.capabilities if capability not in new.capabilities]:
        yield f"does not offer {' or '.join(lost)}"


def _refuse_if_breaking(old: Version, new: Version) -> None:
    if changes := list(_breaking_changes(old, new)):
        message = f"Unlike version {old.version}, version {new.version} {' and '.join(changes)}."
        raise Conflict("would_break_callers", f"{message} Pass force to move the alias anyway.")


def _note_move(session: Session, model: str, name: str, number: int | None, details: MoveDetails) -> None:
    session.add(AliasMoveRecord(model=model, alias=name, number=number, details=details.model_dump(mode="json")))


def describe_move(move: AliasMoveRecord) -> Json:
    """An entry of the history as the API shows it."""
    details = MoveDetails().model_dump() | (move.details or {})
    return {"version": move.number, "moved_at": timestamp(move.moved_at), **details}


def point(
    database: Database,
    model: str,
    name: str,
    request: AliasRequest,
    certified: Sequence[CertifiedFigure] = (),
    key_id: str | None = None,
) -> Alias:
    """Moves or creates an alias. `certified` comes from an earlier `check_gate`, and holds as versions never change."""
    with database.write() as session:
        version = _requested_version(session, model, request)
        gate.refuse_if_refuted(session, version.id, request)  # a refutation may have come since
        alias = session.get(AliasRecord, (model, name))
        previous = None if alias is None else alias.version.number
        if "expected_version" in request.model_fields_set and previous != request.expected_version:
            place = "does not exist" if previous is None else f"is at version {previous}"
            raise Conflict("alias_moved", f"The alias {quote(name)} {place}, which is not what was expected.")
        if request.require_better and previous != version.number:
            champion = alias or session.get(AliasRecord, (model, registry.PRODUCTION))
            rival = champion.version if champion and champion.version.id != version.id else None
            gate.refuse_unless_better(session, version, rival, request)
        if alias and not request.force:
            _refuse_if_breaking(registry.parse_version(alias.version), registry.parse_version(version))
        if previous != version.number:
            session.merge(AliasRecord(model=model, name=name, version_id=version.id, version=version))
            certified = certified or gate.main_figures(by_target(registry.parse_version(version)))
            if refutations.of_version(session, version.id, 1):
                certified = [figure.model_copy(update={"kind": "estimate"}) for figure in certified]
            conditions = request.model_dump(mode="json", exclude={"version", "reason"}, exclude_unset=True)
            details = MoveDetails(reason=request.reason, conditions=conditions, key_id=key_id, certified=certified)
            _note_move(session, model, name, version.number, details)
    return Alias(model=model, alias=name, version=request.version, previous_version=previous)


def unknown_alias(session: Session, model: str, name: str) -> NotFound:
    """The error for an alias that the model lacks, with the nearest name."""
    hint = suggestion(name, registry.aliases_of(session, model))
    return NotFound("unknown_alias", f"Model {quote(model)} has no alias {quote(name)}. {hint}")


def remove(session: Session, model: str, name: str, key_id: str | None) -> None:
    """Deletes an alias, and notes that in its history."""
    registry.find_model(session, model)
    alias = session.get(AliasRecord, (model, name)) if is_name(name) else None
    if alias is None:
        raise unknown_alias(session, model, name)
    session.delete(alias)
    _note_move(session, model, name, None, MoveDetails(key_id=key_id))
