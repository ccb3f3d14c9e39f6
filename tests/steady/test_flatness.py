from tests.steady.soak import dearest_runs, grown, open_soak

# The digest's all-time profit reads each closed trade, once a day.
LIFETIME_TOTALS = "SELECT closed_at, pnl FROM executors"


async def measured_day(soak):
    db = soak.desk.db
    with dearest_runs(db) as most:
        await soak.day(10, ("/status", "/health", "/positions", "/agent"))
        db.value("SELECT count(*) FROM events WHERE data LIKE '%a scan%'")
    return most


async def test_no_query_of_a_tick_a_notice_a_screen_or_the_upkeep_grows_with_history(monkeypatch):
    monkeypatch.setattr("bot.service.runtime._UPKEEP_SECONDS", 0.05)
    async with open_soak(monkeypatch, call_share=1) as soak:
        soak.desk.db.execute("PRAGMA synchronous = OFF")  # it counts steps, not waits for the disk
        await soak.day(60)
        early = await measured_day(soak)
        for _ in range(2):
            await soak.day(60)
        late = await measured_day(soak)
        assert len(soak.phone.rig.trades("closed")) > 40

    growing = {sql: steps for sql, steps in grown(early, late).items() if not sql.startswith(LIFETIME_TOTALS)}
    assert list(growing) == ["SELECT count(*) FROM events WHERE data LIKE '%a scan%'"], growing
