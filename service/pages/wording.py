"""Values as a reader sees them. Escaping is the templates' business; this only shortens and tidies."""

import json
import math
from collections.abc import Sequence

from algorithms.schema import Json
from algorithms.theory.wording import amount_up

ABSENT = "–"

_NAMES = {
    "aic": "AIC",
    "bic": "BIC",
    "f1_macro": "Macro F1",
    "mae": "MAE",
    "mse": "MSE",
    "p_value": "p-value",
    "r2": "R²",
    "rmse": "RMSE",
    "roc_auc": "ROC AUC",
}


def label(value: object, most: int = 80) -> str:
    """A user's name or value: short, and without characters that would hide or reorder the text around it."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = "".join(letter if letter.isprintable() else " " for letter in text[: most + 1])
    return text if len(text) <= most else text[: most - 1] + "…"


def number(value: float | None, digits: int = 4) -> str:
    """Whole numbers in full; others to so many digits, or to the unit if they have more."""
    if value is None or not math.isfinite(value):
        return ABSENT
    if isinstance(value, int) or 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{round(value):,}".replace("-", "−")
    return f"{value:#.{digits}g}".removesuffix(".").replace("-", "−") if value else "0"


def margin(half_width: float | None) -> str:
    """Rounded up, as in a certificate's sentence."""
    return ABSENT if half_width is None else f"± {amount_up(half_width)}"


def heading(key: str) -> str:
    """A field's name in words."""
    return _NAMES.get(key) or key.replace("_", " ").capitalize()


def count(how_many: int, noun: str, plural: str | None = None) -> str:
    return f"{how_many:,} {noun if how_many == 1 else plural or noun + 's'}"


def cut(most: int, total: int, things: str, which: str = "first") -> str:
    """The sentence that owns up to leaving things out; empty if nothing was."""
    return f" Showing the {which} {most:,} of {total:,} {things}." if total > most else ""


def varied_settings(algorithms: Sequence[Json]) -> dict[str, list[str]]:
    """For each algorithm's name, the settings in which its candidates differ."""
    first = {one["name"]: one for one in reversed(algorithms)}
    return {
        name: [key for key in model if any(one[key] != model[key] for one in algorithms if one["name"] == name)]
        for name, model in first.items()
    }


def settings(algorithm: Json, keys: Sequence[str]) -> str:
    texts = (f"{algorithm[key]:.4g}" if isinstance(algorithm[key], float) else label(algorithm[key]) for key in keys)
    return ", ".join(f"{key}={text}" for key, text in zip(keys, texts, strict=True))
