"""The pictures of a cross-validation: the leaderboard, and the score along a setting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from algorithms.schema import Json
from service.pages import plots
from service.pages.figures import Bar, Cell, Figure, Row, Ruler
from service.pages.wording import ABSENT, count, cut, heading, label, number, settings, varied_settings

CANDIDATES = 15
_LOG_RATIO = 50


def names_of(candidates: Sequence[Json]) -> list[Cell]:
    """Each one's algorithm, and the settings that tell it from its kin."""
    algorithms = [one["algorithm"] for one in candidates]
    varied = varied_settings(algorithms)
    return [Cell(one["name"], settings(one, varied[one["name"]])) for one in algorithms]


@dataclass(frozen=True)
class Sweep:
    """Candidates that differ only in one numeric setting, in its order."""

    setting: str
    candidates: Sequence[Json]

    @classmethod
    def find(cls, candidates: Sequence[Json]) -> "Sweep | None":
        candidates = [one for one in candidates if not one.get("error")]
        match list(varied_settings([one["algorithm"] for one in candidates]).values()):
            case [[key]] if all(type(one["algorithm"][key]) in (int, float) for one in candidates):
                return cls(key, sorted(candidates, key=lambda one: one["algorithm"][key]))
        return None

    @property
    def values(self) -> list[float]:
        return [one["algorithm"][self.setting] for one in self.candidates]

    @property
    def axis(self) -> Json:
        values = self.values
        if 0 < values[0] * _LOG_RATIO < values[-1]:
            return plots.axis(self.setting, type="log", nice=False)
        return plots.axis(self.setting, whole=all(isinstance(value, int) for value in values))

    def line(self, key: str, stroke: str) -> Json:
        return plots.line(self.values, [one[key] for one in self.candidates], stroke, dotted=len(self.candidates) < 40)


def _interval(cv: Json, candidate: Json) -> tuple[float, float]:
    """As far as the metric can go: all but the log likelihood are best at 0 or at 1."""
    low, high = candidate["interval"] or [candidate["mean"]] * 2
    if not cv["higher_is_better"]:
        return max(low, 0), high
    return low, high if cv["metric"] == "log_likelihood" else min(high, 1)


def leaderboard(cv: Json) -> Figure:
    candidates, sign = cv["candidates"], -1 if cv["higher_is_better"] else 1

    def rank(at: int) -> tuple[bool, bool, float]:
        mean = candidates[at]["mean"]
        return at != cv["best"], mean is None, sign * (mean or 0)

    kept, names = sorted(range(len(candidates)), key=rank)[:CANDIDATES], names_of(candidates)
    spans = {at: _interval(cv, candidates[at]) for at in kept if candidates[at]["mean"] is not None}
    ruler, rows = Ruler.over(end for span in spans.values() for end in span), list[Row]()
    for at in kept:
        one, name, is_best = candidates[at], names[at], at == cv["best"]
        if at not in spans:
            reason = label(one["error"]["message"], 300) if one["error"] else "The metric is undefined."
            rows.append([Cell(name.text, f"{name.note} {reason}"), "", ABSENT, ABSENT, ABSENT])
            continue
        low, high = spans[at]
        rows.append(
            [
                name,
                Bar(ruler.at(low), ruler.at(high), ruler.at(one["mean"]), tone="accent" if is_best else "quiet"),
                Cell(
                    number(one["mean"]), f"± {number(one['mean'] - one['interval'][0], 2)}" if one["interval"] else ""
                ),
                number(one["train_mean"]),
                "best" if is_best else number(one["p_value_vs_best"], 2),
            ]
        )
    repeats = f", repeated {cv['repeats']} times" if cv["repeats"] > 1 else ""
    caption = (
        f"Means of {count(cv['folds'], 'fold')}{repeats}, with 95% intervals; "
        f"{'higher' if cv['higher_is_better'] else 'lower'} is better. These are estimates"
        + (", and a winner's own score is optimistic." if len(candidates) > 1 else ".")
    )
    if cv["nested"]:
        caption += f" Nested cross-validation puts the whole search at {number(cv['nested']['mean'])}."
    columns = ["", "", heading(cv["metric"]), "In training", *(["p against best"] if len(candidates) > 1 else [])]
    return Figure(
        "Leaderboard",
        caption + cut(CANDIDATES, len(candidates), "candidates", "best"),
        columns=columns,
        rows=[row[: len(columns)] for row in rows],
        wide=True,
    )


def of_search(cv: Json) -> Iterator[Figure]:
    yield leaderboard(cv)
    if sweep := Sweep.find(cv["candidates"]):
        lows, highs = zip(
            *(_interval(cv, one) if one["interval"] else (None, None) for one in sweep.candidates), strict=True
        )
        layers = sweep.line("train_mean", plots.CONTRARY), sweep.line("mean", plots.ACCENT)
        yield Figure(
            f"Along {sweep.setting}",
            "Where the two lines part, the model overfits.",
            plots.draw(sweep.axis, plots.axis(heading(cv["metric"])), plots.band(sweep.values, lows, highs), *layers),
            [("Validation", plots.ACCENT), ("Training", plots.CONTRARY)],
        )
