"""Fills the templates, and says what a browser may do with the result."""

import base64
import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from algorithms.theory.wording import amount_up, counted, percent, percent_down, percent_up
from service.pages.figures import Bar, Cell
from service.pages.notices import SortedNotices
from service.pages.wording import heading, label, margin, number


@dataclass(frozen=True)
class Caller:
    """How the reader of a page reached the service."""

    url: str
    """Without a closing slash."""
    has_key: bool


@cache
def _asset(name: str) -> Markup:
    return Markup(files(__package__).joinpath("assets", name).read_text(encoding="utf-8"))


def _hash_source(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"


def policy(*, scripted: bool = False) -> str:
    """The Content-Security-Policy. It admits our own style sheet, and on the index our own script, by their hashes."""
    rules = (
        f"default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src {_hash_source('page.css')}"
    )
    return f"{rules}; script-src {_hash_source('index.js')}; connect-src 'self'" if scripted else rules


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("service.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = amount_up, heading, label, margin, number, percent, percent_down, percent_up
    environment.filters |= {function.__name__: function for function in filters}
    environment.filters["counted"] = counted
    environment.tests |= {"bar": lambda cell: isinstance(cell, Bar), "cell": lambda cell: isinstance(cell, Cell)}
    environment.globals |= {"asset": _asset, "policy": policy, "sort_notices": SortedNotices.of}
    return environment


def render(template: str, **context: object) -> str:
    """Fills a template, escaping every value that is not `Markup`."""
    return _environment().get_template(template).render(context)
