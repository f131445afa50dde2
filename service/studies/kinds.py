"""Each kind of study: its job's schema, and the handler that runs it."""

from service.jobs.attempt import Handler
from service.studies import cross_validation
from service.studies.schemas import CrossValidationJob

StudyJob = CrossValidationJob

HANDLERS: dict[str, Handler] = {
    "cross_validation": cross_validation.run,
}
