"""Export and import of a version."""

from service.web.routing import router

routes = router("Models")
