"""The cross-validation job."""

from sqlalchemy.orm import Session

from algorithms.evaluation.search import cross_validate
from algorithms.evaluation.units import Stage
from algorithms.schema import Json
from service.datasets.recipes import Planned
from service.jobs.attempt import Commit, Task
from service.ledger import Ledger, Usage


def run(task: Task) -> Commit:
    planned = Planned.of(task, "cross_validation")
    result = cross_validate(planned.plan, task.run, Stage("cross-validating")).result
    result = result.model_copy(update={"warnings": planned.warnings + result.warnings})
    usage = Usage.of(planned.plan, planned.dataset.content)

    def commit(session: Session) -> Json:
        for target in planned.plan.targets:
            Ledger(session, planned.dataset.content, target.name).record(usage)
        return result.model_dump(mode="json")

    return commit
