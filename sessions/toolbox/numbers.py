"""A decider only points at numbers. Each must stand in the post that it cites."""

from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal

from engine.errors import Refusal
from engine.risk.checks import Backing
from engine.trading.executors import Source
from engine.trading.levels import Quoted
from feeds.posts import Post
from feeds.reader import numbers_in
from sessions.toolbox.sources import Sources, quoted_in
from sessions.toolbox.specs import OpenArguments, PostedOpenArguments

NOT_IN_POST = "That number is not in the post"


def vouched(sources: Sources, source: Source, post: Post, symbol: str, numbers: Iterable[Decimal]) -> Source:
    """Numbers that the text lacks can only come from a picture, and the source is then marked."""
    known = numbers_in(post.text)
    if call := sources.prices(post.text, symbol):
        known |= {*call.entry, *call.entries, *call.targets, *filter(None, [call.stop])}
    if known.issuperset(numbers):
        return source
    if post.images and sources.definition.config.images:
        return replace(source, flagged=True, unchecked=True)
    raise Refusal(NOT_IN_POST, "number")


def with_numbers(sources: Sources, backing: Backing, symbol: str, arguments: OpenArguments) -> Backing:
    """The levels that the decider gives take the place of the reader's."""
    if not isinstance(arguments, PostedOpenArguments):
        return backing
    entries, stop, targets, source = (
        arguments.entries or [],
        arguments.stop,
        arguments.targets or [],
        backing.source,
    )
    if not (numbers := [*entries, *targets, *filter(None, [stop])]):
        return backing
    if source and source.version_id:
        post = sources.workspace.posts.version(source.version_id)
        source, text = vouched(sources, source, post, symbol, numbers), post.text
    else:
        text = (
            sources.workspace.directives.get(source.directive_id).text
            if source and source.directive_id
            else ""
        )
        if not numbers_in(text).issuperset(numbers):
            raise Refusal(NOT_IN_POST, "number")
    if entries:
        backing = replace(backing, entry=sorted({min(entries), max(entries)}), entries=entries)
    backing = replace(backing, source=source, stop=stop or backing.stop, targets=targets or backing.targets)
    return replace(backing, quoted=quoted_in(text, Quoted(backing.entry, backing.stop, backing.targets)))
