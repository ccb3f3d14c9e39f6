from decimal import Decimal as D

import pytest

from engine.errors import Refusal
from engine.risk.guards import Block
from tests.engine.live.invariants import check_at_rest
from tests.engine.live.rig import SOL
from tests.standins.binance import Fault

STOP = D("138.23")


@pytest.fixture
async def grid(spot):
    """Ten cells of 20 USDT, between 142.5 and 157.5."""
    await spot.open(type="grid")
    return spot


def bids(rig):
    return sorted((order.price for order in rig.resting() if order.side == "BUY"), reverse=True)


def offers(rig):
    return sorted(order.price for order in rig.resting("LIMIT_MAKER"))


async def go(rig, *prices):
    for price in prices:
        rig.move(price)
        await rig.run(11)
        check_at_rest(rig)


async def ended(rig, reason):
    await rig.run(25)
    assert (rig.trade.status, rig.trade.close_reason, rig.resting()) == ("closed", reason, [])
    assert rig.trade.held < D("0.01")
    check_at_rest(rig)


async def test_a_cell_bids_then_rests_its_sell_line_with_the_stop_and_starts_again(grid):
    laid = [D("148.5"), 147, D("145.5"), 144, D("142.5")]
    assert (bids(grid), grid.trade.stop_loss, grid.books.trades) == (laid, STOP, [])
    await go(grid, 148)
    assert [(stop.stop_price, stop.quantity) for stop in grid.stops()] == [(STOP, D("0.133"))]
    assert (offers(grid), bids(grid)) == ([150], laid[1:])
    await go(grid, 150)
    assert (offers(grid), bids(grid)) == ([], laid)
    traded = [(one["side"], D(one["price"]), D(one["quantity"])) for one in grid.events("grid_traded")]
    assert traded == [("buy", D("148.5"), D("0.134")), ("sell", 150, D("0.133"))]
    assert grid.trade.pnl(D(150)) == grid.books.balances["USDT"] - 10_000 + grid.books.balances["SOL"] * 150


async def test_dust_from_fees_is_sold_with_later_rounds_and_does_not_pile_up(grid):
    await go(grid, *[148, 150] * 8)
    assert len(grid.trade.exit_fills) == 8
    assert grid.trade.held < D("0.001")


async def test_only_the_nearest_cells_bid_and_never_more_than_could_have_a_stop(grid):
    await go(grid, 157)
    assert bids(grid) == [156, D("154.5"), 153, D("151.5"), 150]
    await go(grid, 149, 143)
    assert (len(grid.stops()), bids(grid)) == (5, [])
    await go(grid, 152)
    assert (len(grid.stops()), bids(grid)) == (4, [150])


async def test_a_grid_and_a_position_share_the_symbols_room_for_stops(spot):
    await spot.open(agent="beta", posted={"targets": [160, 170]})
    await spot.open(type="grid")
    assert (len(bids(spot)), "room for 3 stops" in spot.alerts()) == (3, True)
    spot.queue(agent="gamma")
    await spot.run(1)
    assert (spot.trade.status, "no room" in spot.trade.detail) == ("failed", True)


async def test_a_partly_filled_bid_rests_while_it_is_dust_and_is_then_cancelled_and_guarded(grid):
    bid = grid.resting()[0]
    grid.books.fill(bid, "0.01")
    await go(grid, 149)
    assert (bid.is_open, grid.stops()) == (True, [])
    grid.books.fill(bid, "0.05")
    await go(grid, 149)
    assert (bid.is_open, [stop.quantity for stop in grid.stops()]) == (False, [D("0.059")])


async def test_a_partly_filled_offer_gets_its_stop_back(grid):
    await go(grid, 148)
    grid.books.fill(grid.resting("LIMIT_MAKER")[0], "0.05")
    await go(grid, 149)
    assert [stop.quantity for stop in grid.stops()] == [D("0.083")]


async def test_halted_entries_withdraw_the_bids_and_keep_the_brackets(grid):
    await go(grid, 148)
    grid.engine.guards.block("alpha", "", Block("session", "The agent is paused", "it is resumed"))
    await grid.run(1)
    assert (bids(grid), offers(grid), len(grid.stops())) == ([], [150], 1)
    grid.engine.guards.lift("alpha", "", "session")
    await grid.run(1)
    assert len(bids(grid)) == 4


async def test_no_bid_rests_while_the_price_band_would_refuse_its_stop(grid):
    await go(grid, 180)
    assert bids(grid) == []
    await go(grid, 160)
    assert len(bids(grid)) == 5


@pytest.mark.parametrize("reason", ["stop_loss", "time_limit", "closed"])
async def test_it_ends_with_its_coins_sold_and_no_order_left(spot, reason):
    spot.books.deposit("SOL", 3)
    await spot.open(type="grid", max_hold_hours=1)
    await go(spot, 146)
    {"stop_loss": lambda: spot.move(138), "time_limit": lambda: spot.down_for(3600), "closed": spot.close}[
        reason
    ]()
    await ended(spot, reason)
    assert spot.books.balances["SOL"] == 3 + spot.trade.held


async def test_a_grid_that_never_bought_ends_with_no_trade(grid):
    grid.close()
    await ended(grid, "closed")
    assert (grid.books.trades, grid.trade.pnl()) == ([], 0)


async def test_while_the_desk_is_down_held_cells_stop_out_and_new_fills_wait_for_it(grid):
    await go(grid, 146)
    grid.streaming = False
    grid.move(138)
    assert [trade.order.type for trade in grid.books.trades].count("STOP_LOSS") == 2
    assert grid.books.balances["SOL"] > D("0.4")
    grid.move(141)
    grid.down_for(600)
    await ended(grid, "stop_loss")


async def test_a_bid_that_filled_while_the_desk_was_down_is_guarded_or_sold_past_its_line(grid):
    grid.streaming = False
    grid.move(146)
    grid.move(149)
    grid.down_for(600)
    await go(grid, 149)
    assert (offers(grid), [fill.price for fill in grid.trade.exit_fills]) == ([150], [149])


async def test_orders_cancelled_by_hand_are_placed_again_and_reported(grid):
    await go(grid, 148)
    while grid.resting():
        grid.books.owner_cancel(grid.resting()[0])
    await go(grid, 148)
    assert (len(grid.stops()), bids(grid), grid.alerts().count("placed again")) == (1, [], 2)
    await grid.run(60)
    assert (len(bids(grid)), grid.alerts().count("placed again")) == (4, 2)


async def test_a_sale_by_hand_comes_off_the_cells_that_it_emptied(grid):
    await go(grid, 145)
    for stop in grid.stops()[:2]:
        grid.books.owner_cancel(stop)
    grid.books.owner_order(SOL, "SELL", "0.27")
    await grid.run(60)
    assert sum(order.filled for order in grid.trade.orders if order.role == "external") == D("0.27")
    assert (grid.trade.status, len(grid.stops()), grid.alerts().count("outside the desk")) == ("open", 1, 1)
    assert "NO STOP" not in grid.alerts()
    check_at_rest(grid)


async def test_a_refused_bid_is_reported_and_not_sent_again_on_every_turn(grid):
    await go(grid, 148)
    grid.move(150)
    grid.books.balances["USDT"] = grid.books.locked("USDT")
    await grid.run(200)
    assert [order.status for order in grid.trade.orders].count("rejected") == 1
    assert "insufficient balance" in grid.alerts()


async def test_a_cell_whose_bid_cannot_be_found_does_not_bid_again_meanwhile(spot):
    spot.exchange.fail_next(Fault.reply_lost(), "POST", "/order")
    spot.books.read_lag = 60
    spot.queue(type="grid")
    await spot.run(130)
    assert bids(spot).count(D("148.5")) == 1
    check_at_rest(spot)


async def test_a_cell_whose_stop_is_refused_ends_the_grid(grid):
    grid.exchange.hook = lambda request: Fault.error(-2010) if request.path.endswith("/oco") else None
    grid.move(148)
    await ended(grid, "closed")
    assert "no stop could be placed" in grid.alerts()


async def test_an_exit_that_is_refused_puts_the_stops_back(grid):
    await go(grid, 146)
    grid.exchange.hook = lambda request: (
        Fault.error(-2010) if request.params.get("type") == "MARKET" else None
    )
    grid.close()
    await grid.run(20)
    assert (len(grid.stops()), bids(grid), "could not be sold" in grid.alerts()) == (2, [], True)
    grid.exchange.hook = None
    await ended(grid, "closed")


async def test_without_leave_to_trade_it_withdraws_its_bids_and_leaves_its_stops(grid):
    await go(grid, 148)
    grid.down_for(5, forbidden="Set SIGNALDESK_ALLOW_LIVE.")
    await grid.run(5)
    assert (bids(grid), len(grid.stops())) == ([], 1)


@pytest.mark.parametrize(
    ("terms", "fix"),
    [
        ({"grid_budget": 55}, "Raise `grid_budget`"),
        ({"grid_range_pct": 12}, "price band"),
        ({"grid_range_pct": D("0.01")}, "price step"),
        ({"grid_budget": 20_000, "capital": 20_000}, "free balance is 10000.00"),
    ],
)
async def test_a_grid_that_the_exchange_would_not_carry_fails_before_any_order(spot, terms, fix):
    spot.queue(type="grid", **terms)
    await spot.run(1)
    assert (spot.trade.status, spot.books.orders) == ("failed", [])
    assert fix in spot.trade.detail


async def test_a_grid_on_futures_is_refused_with_the_setting_that_allows_it(futures):
    with pytest.raises(Refusal, match="market: spot"):
        futures.queue(type="grid")
