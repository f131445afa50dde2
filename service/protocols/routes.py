"""The routes of other servers' protocols."""

from fastapi import APIRouter

from service.protocols.mlflow import routes as mlflow
from service.protocols.open_inference import routes as open_inference

# It has no tag, which would list each route twice in /docs.
routes = APIRouter()
routes.include_router(open_inference.routes)
routes.include_router(mlflow.routes)
