"""Values as a reader sees them. Escaping is the templates' business; this only shortens and tidies."""

import json
import math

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
    """A half-width with its sign, rounded up as in a certificate's statement."""
    return ABSENT if half_width is None else f"± {amount_up(half_width)}"


def heading(key: str) -> str:
    """A field's name in words."""
    return _NAMES.get(key) or key.replace("_", " ").capitalize()


def truncation(most: int, total: int, things: str, which: str = "first") -> str:
    """A sentence that says how many things are shown; empty if all are."""
    return f" Showing the {which} {most:,} of {total:,} {things}." if total > most else ""
