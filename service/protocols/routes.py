"""The routes of other servers' protocols."""

from service.web.routing import router

routes = router("Protocols")
