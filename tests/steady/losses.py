"""Compares the record of a desk that was killed with what the outside world saw of it."""

import json
import re
from collections import Counter

from tests.rigs import home
from tests.steady.forks import Forked
from tests.steady.kills import AGENTS
from tests.steady.outside import rows

_TRADE_NOTICE = re.compile(r"[^\n]* (closed|failed)\b.*· (T\d+)(?:\n\nOr type .*)?", re.DOTALL)
_CARD = re.compile(r"· (T\d+) · [^\n]* UTC(?:\n\nOr type .*)?$")
_ANSWER_NOTICE = re.compile(r"💬 \S+ (answered) directive (\d+)")


async def losses(seen):
    """One line for each thing that is lost or doubled."""
    found = [line for check in CHECKS for line in check(seen)]
    audit = Forked("audit", "verify", log="audit.log")
    if await audit.exit_code(300):
        found.append(f"audit verify: {audit.output.strip()}")
    return found


def lost_posts(seen):
    stored = Counter(rows("SELECT number, text FROM post_versions WHERE version = 1"))
    pictured = {number for (number,) in rows("SELECT number FROM messages WHERE image NOT NULL")}
    worked = set(
        rows(
            "SELECT agent, data ->> 'post_id' FROM events WHERE kind = 'skip' UNION "
            "SELECT agent, number FROM tool_calls JOIN post_versions ON post_versions.id = version_id "
            "WHERE trade_id NOT NULL"
        )
    )
    for number, post in seen.posts.items():
        if stored[number, post.get("text") or post["caption"]] != 1:
            yield f"post {number} is not stored exactly once"
        if "photo" in post and number not in pictured:
            yield f"post {number} lost its picture"
        yield from (f"{name} never worked post {number}" for name in AGENTS if (name, number) not in worked)


def lost_directives(seen):
    stored = dict(rows("SELECT id, text FROM directives"))
    answers = Counter(rows("SELECT data ->> 'directive_id' FROM events WHERE kind = 'directive_answered'"))
    for number, text in seen.directives.items():
        if stored.get(number) != text or answers[(number,)] != 1:
            yield f"directive {number} was acknowledged, and is not stored and answered exactly once"


def lost_fills(seen):
    """Paper fills an order whole, so each entry and each exit that was announced is one fill."""
    sql = "SELECT executor_id, count(*) FROM orders JOIN fills ON order_id = orders.id GROUP BY 1"
    fills = Counter(dict(rows(sql)))
    told = Counter(trade for word, trade in on_cards(seen) if word in ("opened", "closed"))
    for trade in fills | told:
        if fills[trade] != told[trade]:
            yield f"{trade} has {fills[trade]} fills, and the owner was told of {told[trade]}"


def repeated_orders(seen):
    """Every note names the post or directive behind it."""
    for column in ("note", "close_note"):
        for note, trades in rows(
            f"SELECT {column}, group_concat(id) FROM executors "
            f"WHERE {column} NOT NULL AND status != 'failed' GROUP BY agent, {column} HAVING count(*) > 1"
        ):
            yield f"one order was repeated on {trades}: {note!r}"
    for (trade,) in rows("SELECT executor_id FROM orders GROUP BY executor_id, side HAVING count(*) > 1"):
        yield f"an order of {trade} was repeated"


def lost_event_lines(seen):
    events = rows("SELECT seq, hash, kind FROM events ORDER BY seq")
    if gone := seen.hashes - {digest for _, digest, _ in events}:
        yield f"{len(gone)} events that live.jsonl once showed are gone"
    streams = {"performance": "trade_closed", "max_drawdown": "max_drawdown"}
    for name, kind in {"live": None, "highest_profit": "highest_profit", **streams}.items():
        lines = map(json.loads, (home().reports / f"{name}.jsonl").read_bytes().splitlines())
        if [(line["seq"], line["hash"]) for line in lines] != [
            event[:2] for event in events if kind in (None, event[2])
        ]:
            yield f"{name}.jsonl does not hold each event once"


def lost_notices(seen):
    due = rows(
        "SELECT substr(kind, 7), data ->> 'trade_id' FROM events "
        "WHERE kind IN ('trade_opened', 'trade_closed', 'trade_failed', 'trade_cancelled') UNION "
        "SELECT 'answered', '' || (data ->> 'directive_id') FROM events WHERE kind = 'directive_answered'"
    )
    sent = on_cards(seen) | {one for one in notices(seen) if one[0] == "answered"}
    yield from (f"no notice that {what} was {word}" for word, what in due if (word, what) not in sent)
    if sent_twice(seen) > seen.kills:
        yield f"{sent_twice(seen)} notices were sent again, and {seen.kills} kills explain one each"


def failed_tasks(seen):
    kinds = "'task_failed', 'bot_update_failed'"
    yield from (
        f"the desk failed: {data}" for (data,) in rows(f"SELECT data FROM events WHERE kind IN ({kinds})")
    )


def notices(seen):
    """How often each trade's and each directive's notice arrived."""
    found = (_ANSWER_NOTICE.match(text) or _TRADE_NOTICE.fullmatch(text) for text in seen.chat)
    cards = (("card", card[1]) for card in map(_CARD.search, seen.chat) if card)
    return Counter(match.groups() for match in found if match) + Counter(cards)


def on_cards(seen):
    """What the cards say in the end. That of a closed trade tells of its opening too."""
    told = set()
    for text in seen.chat:
        if card := _CARD.search(text):
            words = re.findall(r"opened|closed|failed|cancelled", text.partition("\n")[0])
            told |= {(word, card[1]) for word in words + ["opened"] * ("closed" in words)}
    return told


def sent_twice(seen):
    return sum(count - 1 for count in notices(seen).values())


CHECKS = (
    lost_posts,
    lost_directives,
    lost_fills,
    repeated_orders,
    lost_event_lines,
    lost_notices,
    failed_tasks,
)
