"""The prior, the likelihood and the posterior of a fitted distribution, with its MLE and MAP estimates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.special import xlog1py, xlogy

from algorithms.density.distribution import Distribution
from algorithms.density.priors import Prior
from algorithms.numerics.arrays import Floats
from algorithms.schema import Json
from algorithms.theory.wording import percent
from service.pages import plots
from service.pages.figures import Figure
from service.pages.pictures.features import FEATURES
from service.pages.pictures.fitted_model import FittedModel
from service.pages.wording import label, number, truncation

_COLUMNS = 6
_GRID = 120
_REACH = 4


@dataclass(frozen=True)
class _Update:
    """Bayes' rule for one parameter. The two logarithms are up to a constant."""

    parameter: str
    words: str
    log_prior: Callable[[Floats], Floats]
    log_likelihood: Callable[[Floats], Floats]
    mle: float
    map: float
    ranges: list[tuple[float, float]]
    """Where the curves have their peaks. Each gets its own points, so that a narrow one keeps its shape."""


def _around(center: float, spread: float, low: float = -np.inf, high: float = np.inf) -> tuple[float, float]:
    return max(low, center - _REACH * spread), min(high, center + _REACH * spread)


def _beta(prior: Prior, estimate: Json, posterior: Json) -> _Update:
    alpha, beta = prior.concentration, prior.beta or prior.concentration
    successes, failures = round(posterior["alpha"] - alpha), round(posterior["beta"] - beta)
    rows = max(1, successes + failures)
    return _Update(
        f"P({label(estimate['success'], 30)})",
        f"The prior is Beta({alpha:g}, {beta:g}). After {successes:,} of {rows:,} rows, "
        f"the posterior is Beta({posterior['alpha']:g}, {posterior['beta']:g}).",
        lambda p: xlogy(alpha - 1, p) + xlog1py(beta - 1, -p),
        lambda p: xlogy(successes, p) + xlog1py(failures, -p),
        successes / rows,
        estimate["p"],
        [(0, 1), *(_around(peak, 0.5 / np.sqrt(rows), 0, 1) for peak in (successes / rows, estimate["p"]))],
    )


def _gamma(prior: Prior, estimate: Json, posterior: Json) -> _Update:
    shape, rate = prior.concentration, prior.beta or 0.0
    events, exposure = round(posterior["alpha"] - shape), posterior["beta"] - rate
    gammas = [(shape, rate), (events + 1, exposure), (posterior["alpha"], posterior["beta"])]
    return _Update(
        "Rate",
        f"The prior is Gamma({shape:g}, {rate:g}), "
        f"and the posterior Gamma({posterior['alpha']:g}, {posterior['beta']:g}).",
        lambda at: xlogy(shape - 1, at) - rate * at,
        lambda at: xlogy(events, at) - exposure * at,
        events / exposure if exposure else np.inf,
        estimate["rate"],
        [_around(a / b, np.sqrt(a) / b, 0) for a, b in gammas if b],
    )


def _normal(prior: Prior, name: str, estimate: Json, posterior: Json) -> _Update:
    strength, mode, variance = 1.0 if prior.strength is None else prior.strength, estimate["mean"], estimate["variance"]
    given = prior.mean.get(name) if isinstance(prior.mean, dict) else prior.mean
    center, rows = mode if given is None else given, max(1, posterior["strength"] - strength)
    mean = mode + strength / rows * (mode - center)
    peaks = (center, strength), (mean, rows), (mode, posterior["strength"])
    return _Update(
        "Mean",
        f"The prior mean is {'the sample’s' if given is None else number(center)}, with a strength of {strength:g} "
        f"against {rows:,.0f} rows. The variance is held at its estimate.",
        lambda at: -strength * (at - center) ** 2 / (2 * variance),
        lambda at: -rows * (at - mean) ** 2 / (2 * variance),
        mean,
        mode,
        [_around(peak, np.sqrt(variance / worth)) for peak, worth in peaks if worth],
    )


def _curves(title: str, update: _Update) -> Figure:
    # The ends are left out, since a density may be infinite there.
    grid = np.unique(np.concatenate([np.linspace(*ends, 2 * _GRID + 1)[1::2] for ends in update.ranges]))
    prior, likelihood = update.log_prior(grid), update.log_likelihood(grid)
    curves = [
        ("Prior", plots.color(2), prior),
        (f"Likelihood, with the MLE at {number(update.mle)}", plots.CONTRARY, likelihood),
        (f"Posterior, with the MAP at {number(update.map)}", plots.ACCENT, prior + likelihood),
    ]
    heights = [np.exp(logs - logs.max()).tolist() for *_, logs in curves]
    layers = [
        plots.band(grid.tolist(), heights[-1], [0] * len(grid)),
        *(plots.line(grid.tolist(), own, stroke) for own, (_, stroke, _) in zip(heights, curves, strict=True)),
        plots.guide([update.mle] * 2, [0, 1], plots.CONTRARY),
        plots.guide([update.map] * 2, [0, 1], plots.ACCENT),
    ]
    axes = (
        plots.axis(update.parameter, domain=[np.min(update.ranges).item(), np.max(update.ranges).item()], nice=False),
        plots.axis("Relative to the peak", domain=[0, 1]),
    )
    return Figure(title, update.words, plots.draw(*axes, *layers), [(name, stroke) for name, stroke, _ in curves])


def _dirichlet(title: str, prior: Prior, estimate: Json, posterior: Json) -> Figure:
    counts = {value: round(alpha - prior.concentration) for value, alpha in posterior["alpha"].items()}
    total, chances = max(1, sum(counts.values())), estimate["probabilities"]
    return Figure(
        title,
        f"The Dirichlet prior has α = {prior.concentration:g} for each value, and the posterior adds the rows to that."
        + truncation(FEATURES, len(counts), "values", "likeliest"),
        columns=["", "Rows", "Prior", "MLE", "MAP"],
        rows=[
            [
                label(value),
                number(counts[value]),
                *map(percent, (1 / len(counts), counts[value] / total, chances[value])),
            ]
            for value in sorted(counts, key=lambda value: -counts[value])[:FEATURES]
        ],
    )


def columns(model: FittedModel) -> Iterator[Figure]:
    """A figure for each column that was fitted with a prior."""
    prior = cast(Distribution, model.pipeline.algorithm).prior or Prior()
    for name, posterior in list(model.parameters["posterior"].items())[:_COLUMNS]:
        title, estimate = f"MLE against MAP for {label(name)}", model.parameters["estimates"][name]
        match posterior:
            case {"family": "beta"}:
                yield _curves(title, _beta(prior, estimate, posterior))
            case {"family": "gamma"}:
                yield _curves(title, _gamma(prior, estimate, posterior))
            case {"family": "normal_inverse_wishart"}:
                yield _curves(title, _normal(prior, name, estimate, posterior))
            case {"family": "dirichlet"}:
                yield _dirichlet(title, prior, estimate, posterior)
