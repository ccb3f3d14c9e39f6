"""A trade's story in plain text, for the terminal and for Telegram."""

from collections.abc import Sequence
from dataclasses import dataclass

from engine.clock import duration_text, minute_text
from engine.money import short, signed
from engine.trading.executors import Executor, Revision
from engine.views.progress import exit_words, levels_text, progress_of
from feeds.posts import Post
from sessions.toolbox.replies import revision_text
from sessions.views.markdown import clipped
from sessions.views.quotations import without_quotations
from sessions.views.story import Story

_POST_CHARS = 1500
_LINE_CHARS = 90
_PROTECTED = "[not quoted: the channel protects its posts]"
ENDINGS = {
    "take_profit": "Target hit",
    "stop_loss": "Stopped out",
    "time_limit": "Time limit",
    "closed": "Closed early",
    "external": "Closed outside the desk",
    "end_of_data": "Data ended",
}
STOPPED_IN_PROFIT = "Stopped in profit"
SEQUEL_WORDS = {"edited": "Edited", "deleted": "Deleted", "reply": "Reply", "repost": "Reposted"}


def outcome(trade: Executor) -> str:
    """Where a trade stands, in two or three words."""
    if trade.close_reason == "stop_loss" and trade.type == "position" and trade.pnl() > 0:
        return STOPPED_IN_PROFIT
    if trade.close_reason:
        return ENDINGS.get(trade.close_reason, trade.close_reason)
    if trade.status == "waiting":
        return {"approval": "Waits for approval", "zone": "Waits for the zone", None: "Being withdrawn"}[
            trade.waiting_for
        ]
    return "Closing" if trade.active and trade.closing else trade.status.capitalize()


def by_owner(revision: Revision) -> bool:
    return revision.source is not None and revision.source.by_owner


def against_owner(trade: Executor, asked: Revision, owner: str = "the owner") -> str | None:
    """Which levels that were set by hand this follow-up would change."""
    own = list(filter(by_owner, trade.revisions))
    levels = [
        name
        for name in ("stop", "targets", "entries")
        if getattr(asked, name) and any(getattr(one, name) for one in own)
    ]
    return f"It would change the {' and '.join(levels)} that {owner} set." if levels else None


def follow_up_text(trade: Executor, revision: Revision) -> str:
    """What it asked for, and what came of that."""
    if by_owner(revision):
        return f"The owner, by hand: {revision_text(revision)}"
    state = "obeyed" if revision.state == "obeyed" else "not followed"
    if revision is trade.proposal:
        state = ". ".join(filter(None, ("waits for Approve", against_owner(trade, revision))))
    unchecked = " (read from a picture)" if revision.source and revision.source.unchecked else ""
    return f"{revision_text(revision)}{unchecked}: {state}"


def story_text(story: Story, *, quote_protected: bool = True) -> str:
    """Others' words stand behind `> `, or on one line. Send it with no parse mode.

    Without `quote_protected`, protected channels' words are left out, also where the agent repeats them.
    """
    posts = [story.post, story.parent, story.closing_post, *(seen.post for seen in story.window)]
    posts += [sequel.post for sequel in story.sequels]
    protected = [post for post in posts if post and post.channel.protected]
    quoter = _Quoter(quote_protected, [] if quote_protected else protected)
    sections = [
        _heading(story.trade),
        ["Which post was the basis?", *_basis(story, quoter)],
        *(
            []
            if story.by_hand
            else [
                ["What was the portfolio?", *_portfolio(story)],
                ["What else was in the window?", *_window(story, quoter)],
                ["What doubts did the agent note?", *_doubts(story, quoter)],
            ]
        ),
        _afterwards(story, quoter),
        [f"The status that it saw: dump/mcp/{story.dump}"] if story.dump else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


@dataclass(frozen=True, slots=True)
class _Quoter:
    quote_protected: bool
    unquotable: Sequence[Post]

    def post(self, post: Post) -> str:
        return _block(clipped(self._text(post), _POST_CHARS))

    def line(self, post: Post) -> str:
        text = " ".join(self._text(post).split())
        return text if len(text) <= _LINE_CHARS else f"{text[:_LINE_CHARS]}…"

    def words(self, text: str) -> str:
        for post in self.unquotable:
            text = without_quotations(text, post.text)
        return _block(text)

    def _text(self, post: Post) -> str:
        if post.channel.protected and not self.quote_protected:
            return _PROTECTED
        return post.text or "[no text]"


def _block(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def _heading(trade: Executor) -> list[str]:
    result = f", net {signed(trade.pnl())} {trade.quote}" if trade.status == "closed" else ""
    lines = [
        f"{trade.id}: {trade.label} {trade.symbol}, {trade.mode.upper()}, agent {trade.agent}",
        f"{outcome(trade)}{result}. Decided {minute_text(trade.created_at)}.",
    ]
    if trade.entry_price:
        left = f", {exit_words(trade)}" if trade.exit_price and not trade.active else ""
        lines.append(f"Entry {short(trade.entry_price)}{left}.")
    return [*lines, *plan_lines(trade), *filter(None, [trade.detail])]


def plan_lines(trade: Executor) -> list[str]:
    if trade.type == "grid":
        return []
    now = progress_of(trade)
    leverage = f" at {trade.leverage}x" if trade.market == "futures" else ""
    risk = f", risking {trade.risk:.2f}" if trade.risk else ""
    was = f", moved from {short(now.stop_was)}" if now.stop_was else ""
    lines = [
        f"Planned: {trade.size:.2f} {trade.quote}{leverage}{risk}. Filled: {now.spent:.2f}.",
        now.entries and f"Entries: {levels_text(now.entries)}.",
        now.targets and f"Targets: {levels_text(now.targets)}.",
        now.stop and f"Stop: {short(now.stop)}{was}.",
        now.banked is not None
        and f"Holds {short(trade.held)} of {short(trade.quantity)}, with {signed(now.banked)} banked.",
    ]
    return [str(line) for line in lines if line]


def _basis(story: Story, quoter: _Quoter) -> list[str]:
    if directive := story.directive:
        sent = minute_text(directive.created_at)
        return [f"No post: the owner's directive {directive.id}, sent {sent}.", _block(directive.text)]
    if story.by_hand and not story.post:
        return ["No post: the owner opened it by hand.", quoter.words(story.trade.note)]
    if not (post := story.post):
        return [f"No post or directive: it was decided by {story.decided_by}."]
    age = duration_text(story.trade.created_at - post.posted_at)
    images = f", with {len(post.images)} image{'s' * (len(post.images) > 1)}" if post.images else ""
    lines = [f"Post {post.number} of {_channel(post)}{images}, {age} old: {post.link}", quoter.post(post)]
    if story.parent:
        lines += [f"It replies to post {story.parent.number}:", quoter.post(story.parent)]
    if story.by_hand:
        lines.append("The agent did not trade it. The owner chose to, by hand.")
    return lines


def _channel(post: Post) -> str:
    return post.channel.label if post.channel.username else post.channel.name


def _portfolio(story: Story) -> list[str]:
    if not (then := story.portfolio):
        return ["Not recorded: this trade was made outside a tick."]
    quote = story.trade.quote
    return [
        f"Equity {then.equity:.2f} {quote}, {signed(then.daily_pnl)} that day, "
        f"{then.drawdown_pct}% below its peak. Exposure {short(then.exposure)} {quote}.",
        *(
            f"- {held.id}: {held.label} {held.symbol}, {held.status}"
            + ("" if held.pnl is None else f", {signed(held.pnl)} {quote}")
            for held in then.holdings
        ),
        *([] if then.holdings else ["No other position."]),
        *(f"- Blocked: {reason}" for reason in then.blocks),
    ]


def _window(story: Story, quoter: _Quoter) -> list[str]:
    several = len({seen.post.channel.id for seen in story.window}) > 1
    return [
        f"- {f'{_channel(seen.post)}/' if several else 'Post '}{seen.post.number}, "
        f"{seen.post.posted_at:%m-%d %H:%M}{', new' if seen.new else ''}: {quoter.line(seen.post)}"
        for seen in story.window
    ] or ["No other post."]


def _doubts(story: Story, quoter: _Quoter) -> list[str]:
    if story.decided_by == "rules":
        lines = ["None: the rules decider follows a plain call, and weighs nothing."]
    else:
        lines = [quoter.words(doubt) for doubt in story.doubts] or ["None stands out in its words."]
    lines += [f"- The desk adds: {caution}" for caution in story.cautions]
    lines += [f"Its whole note ({story.decided_by}):", quoter.words(story.trade.note)]
    if story.tick and story.tick.text and story.decided_by != "rules":
        lines += ["Its closing words:", quoter.words(clipped(story.tick.text, _POST_CHARS))]
    return lines


def _afterwards(story: Story, quoter: _Quoter) -> list[str]:
    lines = [
        f"- {SEQUEL_WORDS[sequel.kind]}, seen {minute_text(sequel.post.seen_at)}"
        + ("" if sequel.kind == "deleted" else f": {quoter.line(sequel.post)}")
        for sequel in story.sequels
    ]
    for one in story.trade.revisions:
        post = f" in post {one.source.post_id}" if one.source and one.source.post_id else ""
        origin = "" if by_owner(one) else f"Follow-up{post}, "
        lines.append(f"- {origin}{follow_up_text(story.trade, one)}")
    if story.trade.close_note:
        lines += ["The note on closing:", quoter.words(story.trade.close_note)]
    return ["What happened later?", *lines] if lines else []
