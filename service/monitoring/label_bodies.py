"""Reads a body of labels, in JSON or CSV, by the rules of the model's targets."""

from collections.abc import Sequence
from dataclasses import dataclass

from algorithms.errors import InputError, listing, quote, warn
from algorithms.features.frame import Frame
from algorithms.matrix import Target
from algorithms.schema import Label
from service.errors import TooLarge
from service.monitoring.ids import MAX_ID_CHARACTERS, read_id
from service.monitoring.labels import Truth
from service.monitoring.terms import class_index
from service.tables.bodies import read_csv_body
from service.tables.rows import MoreCells, RowReader
from service.tables.schemas import ColumnRule
from service.tables.values import BLANKS, MISSING_WORDS
from service.web import bodies

MAX_LABELS = 100_000
_MAX_LABEL_CHARACTERS = 1000


@dataclass(frozen=True)
class LabelReader:
    """How one model's labels are read. It is picklable, since a large body is read in a child process."""

    targets: Sequence[Target]
    rules: Sequence[ColumnRule]
    """Each target's."""
    id_column: str | None

    def _frame(self, body: bytes, is_csv: bool, charset: str | None) -> Frame:
        """The id and then each target, under the first of their names that the body has."""
        document, own = None if is_csv else bodies.parse_json(body, max_depth=None), [rule.name for rule in self.rules]
        names = [["label"], own] if len(own) == 1 else [own]
        layouts = [[id_name, *rest] for id_name in filter(None, ["id", self.id_column]) for rest in names]
        id_rule = ColumnRule(name="id", type="categorical", not_missing=tuple(BLANKS | MISSING_WORDS))
        for layout in (layout for layout in layouts if len(set(layout)) == len(layout)):
            rules = [
                rule.model_copy(update={"name": name})
                for rule, name in zip([id_rule, *self.rules], layout, strict=True)
            ]
            reader = RowReader(rules, (), max_cells=MAX_LABELS * len(rules))
            try:
                return read_csv_body(body, reader, False, charset) if is_csv else reader.read_json(document, False)
            except MoreCells:
                raise TooLarge("too_large", f"Send at most {MAX_LABELS:,} labels at once.") from None
            except InputError as error:
                if error.code != "absent_column":
                    raise
        raise InputError("absent_column", f"Each row of labels needs {listing(layouts[0])}.", ["rows"])

    def _check_labels(self, target: Target, labels: list[Label | None]) -> None:
        distinct, known = [label for label in dict.fromkeys(labels) if label is not None], class_index(target.classes)
        for label in distinct:
            if isinstance(label, str) and (len(label) > _MAX_LABEL_CHARACTERS or "\0" in label):
                message = f"A label has at most {_MAX_LABEL_CHARACTERS:,} characters and no NUL, unlike {quote(label)}."
                raise InputError("invalid_value", message, ["rows", labels.index(label)])
        if target.classes and (unknown := [label for label in distinct if known.find(label, -1) < 0]):
            found = (
                f"The model never answers {listing(unknown)} for {quote(target.name)}, so those rows count as errors"
            )
            warn("unknown_class", f"{found}. Its classes are {listing(target.classes)}. A later label corrects one.")

    def read(self, body: bytes, is_csv: bool, charset: str | None) -> list[tuple[str, Truth]]:
        """Each row's id and labels. A row whose labels are all missing is passed over, with a warning."""
        frame = self._frame(body, is_csv, charset)
        cells, *columns = (frame.labels(name).decode().tolist() for name in frame.columns)
        for target, column in zip(self.targets, columns, strict=True):
            self._check_labels(target, column)
        labels, names = [], [target.name for target in self.targets]
        for row, (cell, *values) in enumerate(zip(cells, *columns, strict=True)):
            if (row_id := read_id(cell)) is None:
                message = f"Row {row + 1} has no id, as a value of up to {MAX_ID_CHARACTERS} characters."
                raise InputError("invalid_id", message, ["rows", row, "id"])
            if truth := {name: value for name, value in zip(names, values, strict=True) if value is not None}:
                labels.append((row_id, truth))
        if len(labels) < len(frame):
            warn("missing_label", f"{len(frame) - len(labels):,} of the rows have no label, and were passed over.")
        return labels
