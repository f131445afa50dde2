"""The HTML pages: the index, and the reports of versions, monitors and studies."""

from typing import Annotated

from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from sqlalchemy import Text, cast, select

from algorithms.errors import InputError
from service.errors import Conflict, ServiceError, explain
from service.jobs.routes import JobId
from service.jobs.watching import read_job
from service.models.routes import ModelName, Reference
from service.models.stored import StoredVersion
from service.monitoring.monitors import latest_tests
from service.monitoring.routes import Monitored, version_status
from service.monitoring.schemas import MonitorStatus
from service.pages.monitor_report import render_monitor
from service.pages.recovered_rows import RecoveredRows, recover_rows
from service.pages.rendering import Caller, policy, render
from service.pages.study_report import render_study
from service.pages.version_report import dataset_of, render_version
from service.store.records import DatasetRecord
from service.web import failures
from service.web.access import needs
from service.web.routing import problems, router
from service.workspace import Workspace, WorkspaceDep, run_heavy

routes = router("Pages")


async def _caller(request: Request) -> Caller:
    return Caller(str(request.base_url).rstrip("/"), has_key=bool(request.app.state.settings.admin_keys))


CallerDep = Annotated[Caller, Depends(_caller)]


def _page(html: str, *, scripted: bool = False) -> HTMLResponse:
    headers = {
        "Content-Security-Policy": f"{policy(scripted=scripted)}; frame-ancestors 'self'",
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(html, headers=headers)


async def _respond(request: Request, error: Exception) -> Response:
    """Where a browser opened a report's address, the error is a page. Without a key, that is the index, which asks."""
    response = await failures.respond(request, error)
    is_page = getattr(request.scope.get("route"), "response_class", None) is HTMLResponse
    # Browsers name this type when they open an address. Some programs ask for text/html, and expect a problem object.
    if not is_page or "application/xhtml+xml" not in request.headers.get("accept", ""):
        return response
    assert isinstance(error, InputError | ServiceError)
    if response.status_code == 401:
        page = get_index(request)
    else:
        page = _page(render("problem.html", root=request.scope.get("root_path", ""), problem=explain(error)))
    page.status_code = response.status_code
    page.headers.update({name: value for name, value in response.headers.items() if not name.startswith("content-")})
    return page


def install(app: FastAPI) -> None:
    """Has a browser get a page for a report's errors. It must follow `failures.install`."""
    for kind in InputError, ServiceError:
        app.add_exception_handler(kind, _respond)


def _training_dataset(workspace: Workspace, stored: StoredVersion) -> str | None:
    """The document of the dataset that a version was trained on, unless that was deleted or is elsewhere."""
    dataset_id = workspace.call(dataset_of, stored)
    with workspace.resources.database.read() as session:
        return session.scalar(select(cast(DatasetRecord.document, Text)).where(DatasetRecord.id == dataset_id))


def _report_version(workspace: Workspace, model: str, reference: str | int, caller: Caller) -> str:
    stored = StoredVersion.fetch(workspace, model, reference)
    dataset = _training_dataset(workspace, stored)
    recovered = RecoveredRows() if dataset is None else recover_rows(workspace, stored)
    return workspace.call(render_version, stored, dataset, caller, recovered)


def _report_job(workspace: Workspace, job_id: str, caller: Caller) -> str:
    job = read_job(workspace.resources, job_id)
    if job["status"] != "succeeded":
        raise Conflict(
            "no_result", f"Only a job that has succeeded has a report. This one's status is {job['status']}."
        )
    if job["kind"] == "training":
        return _report_version(workspace, job["result"]["model"], job["result"]["version"], caller)
    return workspace.call(render_study, dict(job), caller)


@routes.get("/", include_in_schema=False)
@needs("none")
def get_index(request: Request) -> HTMLResponse:
    """Holds no data: its script asks the API, with a key if the server wants one."""
    return _page(render("index.html", root=request.scope.get("root_path", "")), scripted=True)


@routes.get("/v1/models/{model}/versions/{version}/report", response_class=HTMLResponse, responses=problems(404, 503))
async def get_version_report(
    workspace: WorkspaceDep, caller: CallerDep, model: ModelName, version: Reference
) -> HTMLResponse:
    """Shows a version as one self-contained page: its certificate, how well it does, and what it learned.

    With one or two inputs, it draws a classifier's decision regions, after any threshold or costs, or a regressor's
    fitted curve with the certificate's interval. An input may be a number, a date or up to 12 categories, but not text;
    a clustering's must be numbers or dates. The dots are up to 1,000 training rows, without those that have gaps if the
    model is supervised. Regions are traced from a grid of 160 by 160 predictions, so one narrower than a cell can be
    missed. The grid thins where the regions are a fine speckle and, from about 12,000 training rows and down to 24 by
    24, for `knn`, a kernel SVM or an ensemble.

    | Also drawn for | Picture |
    |---|---|
    | A classifier | The ROC curve, from up to 20,000 rows of its class and 20,000 of the rest; `roc_auc` uses all |
    | `svm` | Rings on the support vectors, and with two classes a dashed margin |
    | `decision_tree` | Its top four levels, as far as 14 leaves go |
    | `gaussian_mixture` | Ellipses at one and two standard deviations, or bell curves for one input |
    | `kmeans` or `gaussian_mixture`, with `trace` | The start, the end and up to four iterations between |
    | `adaboost` with `trace` | The first six learners over rows sized by weight, and a table of the heaviest rows |
    | `distribution` with `estimate: "map"` | The prior, likelihood and posterior, each scaled to its peak |
    | `agglomerative` | The last 29 merges, with named leaves for up to 16 rows |
    | `cnn` | Up to 32 filters of the first layer |
    | `cnn`, or any supervised model of images | The twelve worst mistakes on the holdout or, without one, in training |
    | `pca` on one column of images | The mean image and the first eleven components |

    A Gaussian's posterior is that of its mean, with the variance held at its estimate.

    Columns are ranked by how much the loss rises when their values are shuffled among up to 2,000 holdout rows, or
    without a holdout training rows. The loss is the Brier score, the error where there are no probabilities, or 1 − R².
    Where that would slow training, the version keeps up to 128 rows, on which the report measures for a few seconds.
    """
    return _page(await run_heavy(_report_version, workspace, model, version, caller))


def _report_monitor(workspace: Workspace, status: MonitorStatus, caller: Caller) -> str:
    with workspace.resources.database.read() as session:
        tests, settings = latest_tests(session, status.model, status.version)
    return workspace.call(render_monitor, status, tests, settings.missing_labels, caller)


@routes.get(
    "/v1/models/{model}/versions/{version}/monitor/report", response_class=HTMLResponse, responses=problems(404, 503)
)
async def get_monitor_report(
    request: Request, workspace: WorkspaceDep, caller: CallerDep, model: Monitored, version: Reference
) -> HTMLResponse:
    """Shows a monitored version as one page: its live error against the bound, its drift, and its challenger's lead."""
    status = await version_status(request, workspace.resources, model, version)
    return _page(await run_heavy(_report_monitor, workspace, status, caller))


@routes.get("/v1/jobs/{id}/report", response_class=HTMLResponse, responses=problems(404, 409, 503))
async def get_job_report(workspace: WorkspaceDep, caller: CallerDep, job_id: JobId) -> HTMLResponse:
    """Shows a study's result as one self-contained page. For a training job, that is its version's report.

    A grid of one or two settings is drawn as curves of the score on test and training rows. Values are evenly spaced if
    one is not a number, and that one comes last. Losses more than tenfold apart get a log scale, on whose lower edge
    lies anything far below the best. With `cv.repeats`, the page shows counts for one repeat, as a mean, while the JSON
    has their sums.
    """
    return _page(await run_heavy(_report_job, workspace, job_id, caller))
