"""The verdict for front ends that run inside the desk."""

import asyncio
import threading
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from bot.service.desk import Desk
from bot.service.history import DEFAULT_DAYS, Progress
from bot.service.history.channel import has_preview, read_channel, read_preview
from bot.service.history.study import Study, agent_to_replay
from engine.errors import UserError
from feeds.errors import LOGGED_OUT, FeedError
from feeds.exports import read_export
from feeds.references import channel_reference, topic_in
from sessions.replays.replay import History
from sessions.verdict.results import ANSWERS, Answer, Verdict

_PROGRESS_SECONDS = 0.5
# Verdicts take turns, and leave the loop's own threads to the desk.
_WORKER = ThreadPoolExecutor(1, "verdict")


class _Abandoned(Exception):
    """Ends the worker once nobody waits for it."""


async def verdict_for(
    desk: Desk,
    subject: str,
    progress: Progress = lambda stage, share: None,
    *,
    days: int | None = None,
    setup: str | None = None,
    export: bytes | None = None,
    keep_if: Collection[Answer] = ANSWERS,
) -> Verdict:
    """Judges an export that is named `subject`, an agent's record, or a channel, and stores the verdict.

    Posts are read by the rules decider, with the settings of the agent `setup`.
    The work is done in a thread, so stops still fire. `progress` is called on the caller's loop.
    """
    subject, history = subject.strip(), None
    is_agent = export is None and subject in desk.roster.names()
    if is_agent and (days or setup):
        raise UserError("An agent is judged on its whole record, as it is. Send its name alone.")
    definition = agent_to_replay(None)
    if setup:
        definition = replace(definition, config=desk.roster.get(setup).definition.config).with_settings(
            decider="rules"
        )
    if export is not None:
        history = await asyncio.to_thread(_from_upload, subject, export, days)
    elif not is_agent:
        history = await _history(desk, subject, days or DEFAULT_DAYS, progress)
    loop, abandoned, last = asyncio.get_running_loop(), threading.Event(), ("", 0.0)

    # A channel is judged where the owner trades, which may be the only exchange that answers here.
    in_use = Counter(one.definition.config.exchange for one in desk.roster.agents.values())
    exchange = max(in_use, key=in_use.__getitem__, default=None)

    def report(stage: str, share: float) -> None:
        nonlocal last
        if abandoned.is_set():
            raise _Abandoned
        if stage != last[0] or time.monotonic() - last[1] >= _PROGRESS_SECONDS:
            last = stage, time.monotonic()
            loop.call_soon_threadsafe(progress, stage, share)

    def work() -> Verdict:
        study = Study(
            desk.settings, report, clock=desk.db.clock, exchange=exchange if history and not setup else None
        )
        verdict = asyncio.run(
            study.verdict(definition, history, both_ways=not setup)
            if history
            else study.verdict_on_record(subject)
        )
        if verdict.verdict in keep_if:
            study.keep(verdict)
        return verdict

    try:
        return await loop.run_in_executor(_WORKER, work)
    finally:
        abandoned.set()


def _from_upload(name: str, content: bytes, days: int | None) -> History:
    """`days` count back from its last post."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "result.json" if name.lower().endswith(".json") else "messages.html")
        path.write_bytes(content)
        try:
            export = read_export(path)
        except FeedError as error:
            raise FeedError(str(error).replace(str(path), "The file").replace(folder, "The file")) from error
    last = max((one.posted_at for one in export.messages), default=None)
    kept = [
        one for one in export.messages if not (days and last and last - one.posted_at > timedelta(days=days))
    ]
    return History(export.channel, kept, lambda message: None)


async def _history(desk: Desk, subject: str, days: int, progress: Progress) -> History:
    reference = channel_reference(subject)
    logged_out = desk.account_feed is None or desk.account_feed.problem == LOGGED_OUT
    if logged_out and has_preview(desk.settings, subject):
        return await read_preview(desk.settings, reference, desk.db.clock.now(), days, False, progress)
    if desk.account_feed is None:
        raise UserError(
            f"There is no agent {subject[:60]!r}, and reading a channel's history needs your Telegram login. "
            "Run `signaldesk login` on the desk's computer."
        )
    return await read_channel(
        desk.account_feed, reference, desk.db.clock.now(), days, False, progress, topic=topic_in(subject)
    )
