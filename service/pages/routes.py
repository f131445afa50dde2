"""The HTML pages."""

from service.web.routing import router

routes = router("Pages")
