import json
import re
import shutil
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from itertools import product, takewhile

import pytest

from bot.service.record.homes import home_to_view
from bot.service.record.moment import NotFound
from bot.web.pages import agents, verdicts
from engine.home import Home
from sessions.choosing.store import COMPARISONS, TUNINGS
from sessions.verdict.results import Book, Conduct, DelayResult, Interval
from sessions.verdict.store import load_verdict, save_verdict
from sessions.verdict.text import phone_text
from tests.bot.web.scenes import page_of, text_of


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "desk")


@pytest.fixture
def words(home, clock, verdict):
    """The text of the page of a verdict with these changes."""

    def read(**changes):
        stored = save_verdict(home, replace(verdict, **changes))
        return text_of(page_of(home, clock, verdicts.verdict, id=stored.stem))

    return read


def test_a_verdict_shows_its_answer_and_every_figure_of_a_book(words, verdict):
    book = Book(41, Decimal("12.5"), Interval(Decimal(-30), Decimal(55)), 0.44, Decimal(18), Decimal(-2), [])

    text = words(reason="It may be luck.", more_trades=310, books=verdict.books | {"opposite": book})

    assert f"Too early {verdict.next_step} It may be luck." in text and "More needed about 310" in text
    assert re.search(
        r"Do the opposite \+12.50 [^+]* -30 to \+55 Trades 41 Won 44% Drawdown 18.00 Without best -2.00", text
    )
    assert text.count("Without best") == 6 and all(bias.split("'")[0] in text for bias in verdict.biases)


def test_a_verdict_shows_the_channels_conduct_and_the_effect_of_delay(words):
    conduct = Conduct(90, 40, 2, 31, 12, 14, {"No candles": 3, "Too late": 4}, 8, 6, 5)

    text = words(channel=conduct, delays=[DelayResult(5, 40, Decimal(9)), DelayResult(330, 1, Decimal(-4))])

    assert "said had won 31 Of those, reachable 12 Reachable wins among all calls 14" in text
    assert "Calls edited 8 Calls deleted 6 Of those deleted, losers 5" in text
    assert "7 of 40 calls. No candles 3 Too late 4" in text
    assert "5s 40 trades +9.00 5m 30s 1 trade -4.00" in text


def test_history_does_not_pass_for_a_channel_that_deleted_nothing(words):
    text = words()

    assert "History does not show them" in text and "Calls deleted" not in text


def test_a_verdict_with_no_trade_draws_nothing(words, verdict):
    empty = replace(verdict.books["agent"], trades=0, win_rate=None)

    text = words(books=dict.fromkeys(verdict.books, empty), more_trades=None)

    assert text.count("No trade") == 6 and "No curve" in text and "More needed" not in text


def test_a_home_with_no_verdict_says_how_to_get_one_and_is_left_alone(home, clock):
    assert "signaldesk verdict --live NAME" in page_of(home, clock, verdicts.verdicts)
    assert "no agent yet" in page_of(home, clock, agents.overview)
    assert not home.root.exists()


def test_the_list_is_paged_newest_first_and_names_a_damaged_file(home, clock, verdict):
    days = [verdict.made_at + timedelta(days=day) for day in range(21)]
    oldest, second, *_, newest = [save_verdict(home, replace(verdict, made_at=day)) for day in days]
    newest.write_text("{")

    first_page = page_of(home, clock, verdicts.verdicts)
    last_page = page_of(home, clock, verdicts.verdicts, query={"before": second.stem})

    assert f"{newest.name} cannot be read" in first_page and f'href="?before={second.stem}"' in first_page
    assert first_page.count('href="/verdicts/') == 19
    assert re.findall(r'href="/verdicts/([^"]+)', last_page) == [oldest.stem]


async def test_an_unknown_verdict_is_not_found(client):
    for name in ("nothing", "..%2Fdata%2Fbridge"):
        assert (await client.get(f"/verdicts/{name}")).status == 404


def test_the_first_card_says_what_to_do_and_every_call_is_listed_page_by_page(home, clock, verdict):
    calls = [replace(verdict.calls[0], post_id=number, symbol="<b>") for number in range(1, 102)]
    calls[0] = replace(calls[0], claim_reachable=False)
    stored = save_verdict(home, replace(verdict, calls=calls)).stem

    first = page_of(home, clock, verdicts.verdict, id=stored)
    last = page_of(home, clock, verdicts.verdict, id=stored, query={"before": "100"})

    assert first.index(verdict.next_step) < first.index("With your settings") < first.index("The books")
    assert (
        "post 50" in first and "post 51" not in first and "post 101" in last and "101 to 101 of 101" in last
    )
    assert "Claimed, but out of reach" in first and "&lt;b&gt;" in first
    assert 'href="/trades/' not in first  # its replay was not kept in this home


def test_a_verdict_of_the_first_release_still_opens(home, clock, verdict):
    path = save_verdict(home, verdict)
    fields = list(json.loads(path.read_text()).items())
    path.write_text(json.dumps(dict(takewhile(lambda field: field[0] != "next_step", fields))))

    assert "The books" in page_of(home, clock, verdicts.verdict, id=path.stem)
    assert path.stem in page_of(home, clock, verdicts.verdicts)
    assert verdict.reason in phone_text(load_verdict(home, path.stem))


def test_a_call_with_no_recorded_trade_opens_to_fills_that_add_up_to_its_result(words, verdict):
    for call in (one for one in verdict.calls if one.pnl is not None):
        (ending,) = call.ways.values()
        cash = sum(fill.price * fill.quantity * (-1 if fill.role == "entry" else 1) for fill in ending.fills)
        net = cash * (1 if call.side == "long" else -1) - sum(fill.fee for fill in ending.fills)
        assert abs(net - call.pnl) < Decimal("0.001")

    assert re.search(r"Fill Time Price Quantity Fee Entry 6 Jan 07:05 [\d.]+ [\d.]+ 0.1 Target", words())


def test_a_call_links_to_its_own_trade_and_post_and_to_no_other_records(demo_home, clock, verdict, tmp_path):
    first = verdict.calls[1]
    elsewhere = replace(first, link="https://t.me/another/3")
    home = Home(shutil.copytree(demo_home.root, tmp_path / "copy"))

    def links(call):
        stored = save_verdict(home, replace(verdict, calls=[call])).stem
        return re.findall(
            r'href="(/trades/\w+|/channels/)', page_of(home, clock, verdicts.verdict, id=stored)
        )

    assert links(first) == ["/trades/T2", "/trades/T2", "/channels/"]
    assert links(replace(first, pnl=first.pnl + 1)) == ["/trades/T2", "/channels/"]  # in another way
    assert links(replace(first, trade_id="T1")) == ["/channels/"]
    assert links(elsewhere) == []


def test_the_calls_can_be_narrowed_to_those_that_lost(home, clock, verdict):
    stored = save_verdict(home, verdict).stem
    lost = sum(one.pnl is not None and one.pnl <= 0 for one in verdict.calls)

    html = page_of(home, clock, verdicts.verdict, id=stored, query={"show": "lost"})

    assert 0 < lost == html.count('class="judged"') < len(verdict.calls)


def test_a_comparison_and_a_tuning_lead_with_what_to_do(home, clock, comparison, tuning):
    compared = COMPARISONS.save(home, comparison, clock.now()).stem
    assert home_to_view(home.root) == home
    tuned = TUNINGS.save(home, tuning, clock.now()).stem

    text = text_of(page_of(home, clock, verdicts.comparison, id=compared))
    assert "Follow the first Follow Good, on paper first. Good <b> ranks first." in text
    assert "1. Good <b>, as posted follow +1.50% 80 traded. Allowing for luck: +0.40% to +2.60%" in text
    assert "too early No trade" in text and "Silent repeats Good <b> in 50% of its calls" in text
    text = text_of(page_of(home, clock, verdicts.tuning, id=tuned))
    assert "Do not use it Put no money on these settings." in text and "Tuned <b>" in text
    assert "on the later calls -0.60%" in text and "Too few trades" in text and "+9.00%" not in text
    assert "did not hold stop_loss_pct: 8 trailing_stop_pct: off" in text
    with pytest.raises(NotFound):
        page_of(home, clock, verdicts.tuning, id=compared)


def test_any_two_results_can_be_set_side_by_side(home, clock, verdict, comparison, tuning):
    steps = {
        save_verdict(home, verdict).stem: verdict.next_step,
        COMPARISONS.save(home, comparison, clock.now()).stem: comparison.next_step,
        TUNINGS.save(home, tuning, clock.now()).stem: tuning.next_step,
    }
    for a, b in product(steps, steps):
        html = page_of(home, clock, verdicts.side_by_side, query={"a": a, "b": b})
        assert re.findall('next-step">([^<]+)', html) == [steps[a], steps[b]]
        assert ("Net P&amp;L, day by day" in html) == (steps[a] == steps[b] == verdict.next_step)

    assert page_of(home, clock, verdicts.verdicts, query={"a": a}).count(f"/side-by-side?a={a}&amp;b=") == 2
    assert page_of(home, clock, verdicts.side_by_side).count("<option") == 6
