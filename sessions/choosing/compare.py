"""Ranks channels and agents, and finds those that repeat each other's calls."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import permutations
from statistics import median

from engine.symbols import plain_symbol
from sessions.choosing.results import Comparison, Echo, Ranked
from sessions.verdict.results import ANSWERS
from sessions.verdict.text import WAY_TITLES
from sessions.verdict.ways import Case, Tried, answer_of, better_way

_SOON_AFTER = timedelta(hours=1)
_LEAST_ECHOES, _LEAST_SHARE = 5, 0.2


@dataclass(frozen=True, slots=True)
class Rival:
    ranked: Ranked
    calls: Mapping[tuple[str, str | None], Sequence[datetime]]  # by coin and side, in order


def rival(source: str, case: Case, ways: Mapping[str, Tried]) -> Rival:
    name = better_way(ways)
    calls: dict[tuple[str, str | None], list[datetime]] = defaultdict(list)
    for signal in sorted(case.signals, key=lambda one: one.post.posted_at):
        calls[plain_symbol(signal.call.symbol), signal.call.side].append(signal.post.posted_at)
    title, way = " ".join(case.subject.split())[:80] or source, ways[name]
    return Rival(Ranked(title, source, answer_of(ways), name, len(way.trades), way.per_call()), calls)


def compare(rivals: Sequence[Rival]) -> Comparison:
    """By answer, and then by the worst that luck allows, so that a short lucky run does not come first."""
    titles = Counter(one.ranked.name for one in rivals)
    sources = _told_apart([one.ranked.source for one in rivals])
    rivals = [
        replace(one, ranked=replace(one.ranked, name=f"{one.ranked.name} ({source})"))
        if titles[one.ranked.name] > 1
        else one
        for one, source in zip(rivals, sources, strict=True)
    ]
    ranked = sorted(
        (one.ranked for one in rivals),
        key=lambda one: (not one.calls, ANSWERS.index(one.verdict), -one.per_call.low),
    )
    echoes = filter(None, (_echo(*pair) for pair in permutations(rivals, 2)))
    return Comparison(ranked, sorted(echoes, key=lambda one: -one.share), _next_step(ranked))


def _told_apart(sources: Sequence[str]) -> Sequence[str]:
    """Paths without the folders and the file name that all of them share."""
    parts = [source.split("/") for source in sources]
    shared = set.intersection(*map(set, parts))
    names = ["/".join(part for part in own if part not in shared) for own in parts]
    return names if all(names) and len(set(names)) == len(names) else sources


def _echo(follower: Rival, leader: Rival) -> Echo | None:
    """Busy channels meet by chance, as often as they would with one of them moved by a day."""
    lags, total = _lags(follower, leader, timedelta()), sum(map(len, follower.calls.values()))
    by_chance = len(_lags(follower, leader, timedelta(days=1)))
    if len(lags) - by_chance < max(_LEAST_ECHOES, _LEAST_SHARE * total):
        return None
    names = follower.ranked.name, leader.ranked.name
    return Echo(*names, len(lags), round(len(lags) / total, 4), round(median(lags)))


def _lags(follower: Rival, leader: Rival, shift: timedelta) -> list[float]:
    lags = []
    for key, times in follower.calls.items():
        earlier = leader.calls.get(key, ())
        for at in times:
            place = bisect_right(earlier, at - shift)
            if place and (lag := at - shift - earlier[place - 1]) <= _SOON_AFTER:
                lags.append(lag.total_seconds())
    return lags


def _next_step(ranked: Sequence[Ranked]) -> str:
    best = ranked[0]
    if best.verdict == "follow":
        way = WAY_TITLES[best.way]
        return f"Follow {best.name} {way}, on paper first. It passes although {len(ranked)} were tried."
    if all(one.verdict == "avoid" for one in ranked):
        return "None of these is worth following. Put no money on them, and try others."
    return "None has earned follow yet, so risk no money. Watch the undecided on paper, and ask again."
