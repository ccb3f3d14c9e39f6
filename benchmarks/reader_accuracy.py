"""Scores the rules reader on labelled posts, and counts what it finds in channel exports.

python benchmarks/reader_accuracy.py POSTS.jsonl [EXPORT ...] [--follow-ups POSTS.jsonl] [--misses]
"""

import argparse
import json
import time
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from feeds.exports import read_export
from feeds.reader import Reading, read


@dataclass
class Score:
    posts: int = 0
    right_kind: int = 0
    labelled: int = 0  # entries, each a symbol and a side
    found: int = 0
    right: int = 0
    misses: list[str] = field(default_factory=list)


def score(labelled_posts: Path) -> Score:
    """Posts marked ambiguous are left out. Commentary and promotion are both noise."""
    total = Score()
    for post in _posts(labelled_posts):
        if post.get("ambiguous"):
            continue
        reading = read(post["text"], post.get("reply_to_text"))
        kind = post["kind"] if post["kind"] in ("entry", "exit", "update") else "noise"
        labelled = {(call["symbol"], call["side"]) for call in post["calls"] if kind == "entry"}
        found = {(call.symbol, call.side) for call in reading.calls if reading.kind == "entry"}
        total.posts += 1
        total.right_kind += kind == reading.kind
        total.labelled += len(labelled)
        total.found += len(found)
        total.right += len(labelled & found)
        if kind != reading.kind or labelled != found:
            total.misses.append(f"{post['id']}: labelled {kind}, read as {reading}")
    return total


def score_follow_ups(labelled_posts: Path) -> tuple[Counter[tuple[str, str]], list[str]]:
    """Counts by language and measure, and the misses. An order that the label lacks is a false action."""
    counts: Counter[tuple[str, str]] = Counter()
    misses = []
    for post in _posts(labelled_posts):
        reading = read(post["text"], post.get("reply_to_text"))
        wanted, found = _labelled_orders(post), _orders(reading)
        coins = {call.symbol for call in reading.calls} | {
            one.symbol for one in reading.actions if one.symbol
        }
        is_of_the_coin = not (post.get("symbol") and coins) or any(
            c.startswith(post["symbol"]) for c in coins
        )
        is_right = wanted <= found and is_of_the_coin
        is_false = bool(found - wanted) or not is_of_the_coin
        group = {"open": "calls", "none": "others"}.get(post["kind"], "follow-ups")
        for language in (post["lang"], "all"):
            counts[language, group] += 1
            counts[language, f"{group} right"] += is_right and not is_false
            counts[language, "false"] += is_false
        if is_false or not is_right:
            misses.append(
                f"{post['id']}: {post['text']!r} is {wanted or 'nothing'}, read as {found or 'nothing'}"
            )
    return counts, misses


def _labelled_orders(post: dict[str, Any]) -> set[tuple[object, ...]]:
    kind = post["kind"]
    if kind == "open":
        return {(kind, post["side"])}
    orders: set[tuple[object, ...]] = {(kind,)} if kind in ("close", "cancel") else set()
    if post.get("stop"):
        orders.add(("move_stop", post["stop"]))
    if kind == "partial_close":
        orders.add(("close_part", round(100 * (post.get("fraction") or Decimal("0.5")))))
    if post.get("targets"):
        orders.add(("set_targets", *post["targets"]))
    return orders


def _orders(reading: Reading) -> set[tuple[object, ...]]:
    orders: set[tuple[object, ...]] = {("open", call.side) for call in reading.entries}
    for one in reading.actions:
        terms = filter(None, (one.stop, one.percent, *one.targets))
        orders.add(("cancel",) if one.action == "cancel_entries" else (one.action, *terms))
    leaves = reading.closes_all or any(call.symbol not in reading.cancels for call in reading.exits)
    if reading.kind == "exit" and (leaves or ("cancel",) not in orders):
        orders.add(("close",))
    return orders


def _posts(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8-sig") as lines:
        return [json.loads(line, parse_float=Decimal) for line in lines if line.strip()]


def read_channel(export: Path) -> list[Reading]:
    messages = read_export(export, timezone="UTC").messages
    texts = {message.number: message.text for message in messages}
    return [read(message.text, texts.get(message.reply_to or 0)) for message in messages if message.text]


def _share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})" if whole else "0/0"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("posts", type=Path, help="JSON Lines of {id, text, reply_to_text?, kind, calls}")
    parser.add_argument("exports", type=Path, nargs="*", help="Telegram exports")
    parser.add_argument(
        "--follow-ups", type=Path, help="JSON Lines of {id, lang, text, kind, symbol, stop, …}"
    )
    parser.add_argument("--misses", action="store_true", help="list the posts that were misread")
    arguments = parser.parse_args()

    total = score(arguments.posts)
    print(f"entry precision {_share(total.right, total.found)}, recall {_share(total.right, total.labelled)}")
    print(f"kind right {_share(total.right_kind, total.posts)}")
    if arguments.misses:
        print(*total.misses, sep="\n")
    if arguments.follow_ups:
        counts, misses = score_follow_ups(arguments.follow_ups)
        for language in sorted({language for language, _ in counts}):
            groups = ("calls", "follow-ups", "others")
            shares = (
                f"{one} {_share(counts[language, f'{one} right'], counts[language, one])}" for one in groups
            )
            print(f"{language}: {', '.join(shares)}, false actions {counts[language, 'false']}")
        if arguments.misses:
            print(*misses, sep="\n")
    for export in arguments.exports:
        started = time.process_time()
        readings = read_channel(export)
        each = (time.process_time() - started) / max(len(readings), 1)
        kinds = Counter(reading.kind for reading in readings)
        print(f"{export.name}: {dict(sorted(kinds.items()))}, {each * 1000:.1f} ms a post")


if __name__ == "__main__":
    main()
