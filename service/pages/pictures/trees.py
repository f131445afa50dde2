"""The top of a decision tree, as boxes of text that wrap, so that every test can be read in full."""

import heapq
from collections.abc import Iterator
from typing import Any, TypedDict

import numpy as np

from algorithms.features.numbers import SECONDS_A_DAY
from algorithms.matrix import spell
from algorithms.schema import Label
from algorithms.theory.wording import counted, percent
from service.pages import plots
from service.pages.figures import Figure, Node
from service.pages.pictures.fitted_model import FittedModel
from service.pages.wording import label, number

_DEPTH = 4
_LEAVES = 14
_BRANCHES = 6
_CATEGORIES = 8
_LETTERS = 300


class _Condition(TypedDict):
    feature: str
    operator: str
    value: Any
    """A threshold, a list of categories or nothing, as the operator needs."""
    missing: bool


class _Node(TypedDict):
    """What is drawn of a node of the parameter `tree`."""

    condition: _Condition
    feature: str | None
    rows: int
    prediction: Label
    probabilities: dict[str, float]
    children: list["_Node"]


def _as_date(days: float) -> str:
    """A threshold in days as a date and time. One at midnight or noon is shown as its date alone."""
    seconds = round(days * SECONDS_A_DAY)
    return np.datetime_as_string(np.datetime64(seconds, "s"), "s" if seconds % (SECONDS_A_DAY // 2) else "D").item()


def _test(condition: _Condition, dates: set[str]) -> tuple[str, str]:
    """The test in words, and the categories that did not fit in those."""
    feature, operator, value = condition["feature"], condition["operator"], condition["value"]
    name, gaps = label(feature, _LETTERS), " or missing" if condition["missing"] else ""
    if value is None:
        return f"{name} is {operator}", ""
    if operator != "in":
        threshold = _as_date(value) if feature in dates else f"{value:.10g}"
        return f"{name} {operator.replace('<=', '≤')} {threshold}{gaps}", ""
    categories = [f"“{label(spell(category), _LETTERS)}”" for category in value]
    return f"{name} is {' or '.join(categories[:_CATEGORIES])}{gaps}", " or ".join(categories[_CATEGORIES:])


def _box(node: _Node, model: FittedModel) -> Node:
    prediction, note, classes = node["prediction"], counted(node["rows"], "row"), model.space.classes
    test = _test(node["condition"], model.dates) if "condition" in node else ("All rows", "")
    if not classes:
        return Node(*test, "Predicts", number(float(prediction)), note, plots.ACCENT, node["feature"] is not None)
    note = f"{percent(node['probabilities'][spell(prediction)])} of {note}"
    color = plots.color(classes.index(prediction))
    verb = "Mostly" if model.pipeline.outputs else "Predicts"
    return Node(*test, verb, label(prediction, _LETTERS), note, color, node["feature"] is not None)


def _top(tree: _Node, model: FittedModel) -> list[Node]:
    """Opens the nodes with the most rows for as long as there is room. The root comes first."""
    boxes, leaves = [_box(tree, model)], 1
    waiting = [(-tree["rows"], 0, 0, tree)]
    while waiting:
        _, at, depth, node = heapq.heappop(waiting)
        box, children = boxes[at], node["children"]
        added = min(len(children), _BRANCHES + 1) - 1
        if not children or depth == _DEPTH or leaves + added > _LEAVES:
            continue
        box.is_cut, leaves, rest = False, leaves + added, []
        if len(children) > _BRANCHES + 1:
            children = sorted(children, key=lambda child: -child["rows"])
            children, rest = children[:_BRANCHES], children[_BRANCHES:]
        box.children = [_box(child, model) for child in children]
        for place, child in enumerate(children, len(boxes)):
            heapq.heappush(waiting, (-child["rows"], place, depth + 1, child))
        if rest:
            rows = counted(sum(child["rows"] for child in rest), "row")
            box.children.append(Node(f"{len(rest):,} more branches", "", "", "", rows, plots.FAINT, is_cut=True))
        boxes += box.children
    return boxes


def tree(model: FittedModel) -> Iterator[Figure]:
    """The top of the tree."""
    boxes = _top(model.parameters["tree"], model)
    caption = "Each box has the test that leads to it, what it predicts and its training rows."
    if model.space.classes and model.pipeline.outputs:
        caption = "Each box has the test that leads to it, and its training rows’ commonest class. The version’s "
        caption += "calibration, threshold or costs turn a leaf’s shares into the prediction."
    if any(box.is_cut for box in boxes):
        caption += " The tree goes on where there are dots; the version’s parameters list its rules."
    yield Figure("The tree", caption, tree=boxes[0], wide=True)
