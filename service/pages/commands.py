"""The request that a report offers to copy."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from algorithms.schema import Label
from service.models.schemas import Version
from service.pages.rendering import Caller
from service.tables.schemas import ColumnProfile

_LONGEST_BODY = 2000


@dataclass(frozen=True)
class Command:
    """A shell command, and a sentence about it."""

    text: str
    caption: str


def typical_row(profiles: Sequence[ColumnProfile]) -> dict[str, Label]:
    """Each column's commonest value, or else its median or its earliest date."""
    row: dict[str, Label] = {}
    for column in profiles:
        if column.commonest:
            row[column.name] = column.commonest[0].value
        elif column.quantiles:
            row[column.name] = float(f"{column.quantiles.p50:.6g}")
        elif column.min is not None:
            row[column.name] = column.min
    return row


def _visible_json(value: object) -> str:
    """JSON with control characters escaped, so that none can hide in what the reader copies."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else json.dumps(letter)[1:-1] for letter in text)


def prediction(version: Version, typical: dict[str, Label], caller: Caller) -> Command:
    """The curl command that asks this version for a prediction."""
    url = f"{caller.url}/v1/models/{version.model}/versions/{version.version}/predict"
    parts = [f"curl {shlex.quote(url)}"]
    if caller.has_key:
        parts.append('-H "Authorization: Bearer $BOUNDWISE_KEY"')
    names = [column.name for column in version.inputs]
    fields = ",\n".join(f"    {_visible_json(name)}: {_visible_json(typical.get(name))}" for name in names)
    types = [column.type for column in version.inputs]
    if types == ["image"]:
        parts.append("-H 'Content-Type: image/png' --data-binary @image.png")
        caption = "Send a PNG or JPEG file of any size."
    elif len(fields) > _LONGEST_BODY:
        parts.append("-H 'Content-Type: text/csv' --data-binary @rows.csv")
        caption = "The file needs a header that names the inputs."
    else:
        parts.append("-d " + shlex.quote(f'{{"rows": [{{\n{fields}\n  }}]}}'))
        caption = "The values are typical of each column." if typical else "Put your values in; null is a missing one."
        caption += " An image is a PNG or JPEG file in base64." * ("image" in types)
    return Command(" \\\n  ".join(parts), caption)
