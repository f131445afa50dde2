"""The routes of other servers' protocols."""

from service.protocols.mlflow import routes as mlflow
from service.protocols.open_inference import routes as open_inference
from service.web.routing import router

routes = router("Protocols")
routes.include_router(open_inference.routes)
routes.include_router(mlflow.routes)
