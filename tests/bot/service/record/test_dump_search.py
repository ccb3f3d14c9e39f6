from datetime import date, timedelta

import pytest

from bot.service.record.dumps import PAGE, DumpFilter, search_dumps


def add(db, text, agent="alpha", minutes=0):
    at = db.clock.now() + timedelta(minutes=minutes)
    name = db.value("SELECT count(*) FROM dumps")
    return db.insert("dumps", name=name, agent=agent, at=at, images=[], text=text)


def pages(db, wanted, **options):
    found = [search_dumps(db, wanted, None, **options)]
    while found[-1].before:
        found.append(search_dumps(db, wanted, found[-1].before, **options))
    return found


def ids(found):
    return [hit.id for page in found for hit in page.hits]


def test_paging_shows_each_dump_once_even_when_many_share_a_moment(db):
    added = [add(db, "status", minutes=number // 70) for number in range(3 * PAGE)]

    found = pages(db, DumpFilter())

    assert ids(found) == added[::-1]
    assert len(found) == 3


def test_agent_day_and_text_narrow_together(db):
    midnight = 12 * 60
    wanted = [add(db, "long BTC", minutes=midnight), add(db, "btc", minutes=midnight + 1439)]
    add(db, "BTC", minutes=midnight - 1), add(db, "BTC", minutes=midnight + 1440)
    add(db, "BTC", "beta", midnight), add(db, "ETH", minutes=midnight)

    assert ids(pages(db, DumpFilter("alpha", date(2026, 3, 3), "Btc"))) == wanted[::-1]


@pytest.mark.parametrize(
    ("typed", "matching", "other"),
    [
        ("сигнал", "НОВЫЙ СИГНАЛ", "сигма"),
        ("做多", "比特币做多了", "做空"),
        ("5%", "up 5% today", "up 55 today"),
        ("a_b\\", "a_b\\", "axb\\"),
        ("ц[*?]^-", "Ц[*?]^-", "Ц[ab]^-"),
        ("*ц", "*Ц", "aЦ"),
        ("еще растет", "ЕЩЁ\u00a0РАСТЁТ", "еще падает"),
        ("ещё", "еще", "ищи"),
        ("stop 95\u00a0000", "Stop\n\n95 000", "000 95 stop"),
        ("giriş", "GİRİŞ", "çıkış"),
        ("don't - wait", "Don’t — wait", "dont wait"),
        ("⚠ now", "⚠\ufe0f now", "now"),
        ("🚀", "up 🚀", "up"),
        ("' OR 1 --", "' or 1 --", "anything"),
    ],
)
def test_text_is_found_as_typed_in_any_case_and_script(db, typed, matching, other):
    wanted = add(db, matching)
    add(db, other)

    assert [(hit.id, hit.excerpt) for hit in pages(db, DumpFilter(text=typed))[0].hits] == [
        (wanted, matching)
    ]


def test_a_search_that_runs_out_of_time_goes_on_where_it_stopped(db):
    added = [add(db, "rare" if number % 400 == 0 else "usual", minutes=number) for number in range(1201)]

    found = pages(db, DumpFilter(text="rare"), seconds=0)

    assert ids(found) == added[::-400]
    assert [page.searched_to is not None for page in found] == [True, True, False]
