"""Keeps the names of a chart's levels apart, in the viewer and in Telegram's pictures."""

from collections.abc import Sequence
from statistics import fmean


def spread(wanted: Sequence[float], gap: float) -> list[float]:
    """Rising places, in percent of the plot, at least `gap` apart. A crowd is centred on its levels."""
    crowds: list[list[float]] = []
    for index, place in enumerate(wanted):
        crowds.append([place - index * gap])
        while len(crowds) > 1 and fmean(crowds[-2]) > fmean(crowds[-1]):
            crowds[-2:] = [crowds[-2] + crowds[-1]]
    starts = (min(max(fmean(crowd), 0), 100 - (len(wanted) - 1) * gap) for crowd in crowds for _ in crowd)
    return [round(start + index * gap, 2) for index, start in enumerate(starts)]
