"""What is checked before an agent may send orders to an exchange."""

import asyncio
from collections.abc import Collection

from engine.errors import UserError
from engine.exchanges.registry import EXCHANGES
from engine.exchanges.venue import AccountFacts, Rejected, Venue, VenueError
from engine.live.sizing import big_enough
from engine.money import ZERO, fraction, short
from engine.symbols import resolve
from engine.trading.terms import Account, limit_text

# A long whitelist would use up the rate limit. Every entry checks its own symbol again.
_SYMBOLS_CHECKED = 20
_KEY_FIX = "Check the key and its secret, its trading rights and its list of allowed IP addresses."


async def preflight(venue: Venue, account: Account, listed: Collection[str], *, holding: bool) -> list[str]:
    """Raises UserError with the fix. An agent that is `holding` positions may resume with no free cash."""
    try:
        facts = await venue.account()
        _check_account(facts, account, holding=holding)
        return _describe(facts, account) + await _check_symbols(venue, account, listed)
    except VenueError as error:
        fix = _KEY_FIX if isinstance(error, Rejected) and error.reason == "key" else "Try again."
        raise UserError(f"The {account.mode} account could not be checked. {error}. {fix}") from None


def _check_account(facts: AccountFacts, account: Account, *, holding: bool) -> None:
    if not facts.can_trade and facts.problem:
        raise UserError(facts.problem)
    if not facts.can_trade:
        right = "Enable Futures" if account.market == "futures" else "Enable Spot & Margin Trading"
        raise UserError(f"The API key may not trade {account.market}. Tick “{right}” in API Management.")
    if account.terms.opposite_call == "both" and account.market == "futures" and not facts.hedge_mode:
        raise UserError(
            "`opposite_call: both` needs Hedge Mode. In the exchange's futures preferences, "
            "set Position Mode to Hedge Mode if it offers that, or change `opposite_call`."
        )
    if facts.problem:
        raise UserError(facts.problem)
    if facts.cash < account.terms.position_cost and not holding:
        raise UserError(
            f"The {account.market} wallet's free balance is {facts.cash:.2f} {account.quote}, and one "
            f"position costs {short(account.terms.position_cost)}. Move {account.quote} into it, "
            "or lower `position_cost`."
        )


def _downtime(facts: AccountFacts, account: Account) -> str:
    exchange = EXCHANGES[account.exchange]
    bare = "Entries rest on the exchange. One that fills while the desk is down has no stop meanwhile."
    if exchange.attaches_only_hedged and not facts.hedge_mode:
        return f"{bare} With Position mode set to Hedge mode in {exchange.title}, each would carry its stop."
    if not exchange.attached_stop:
        return bare
    return (
        "Entries rest on the exchange with their stop attached, unless the position is shared with another "
        f"trade or with you. {exchange.downtime_cover}"
    )


def _describe(facts: AccountFacts, account: Account) -> list[str]:
    terms, most = account.terms, "up to " if account.terms.risk_per_trade else ""
    findings = [
        f"Free balance in the {account.market} wallet: {facts.cash:.2f} {account.quote}.",
        f"Each position costs {most}{short(terms.position_cost)} {account.quote}, with at most "
        f"{terms.max_open_positions} open and a daily loss limit of "
        f"{limit_text(terms.max_daily_loss, account.quote)}.",
    ]
    if terms.risk_per_trade:
        unit = "of equity" if terms.risk_per_trade.endswith("%") else account.quote
        findings.append(f"Each is sized to lose {terms.risk_per_trade} {unit} at its stop.")
    if terms.leverage > 1:
        findings.append(
            f"At {terms.leverage}x leverage, a position's size is up to "
            f"{short(terms.position_cost * terms.leverage)} {account.quote}."
        )
    if terms.levels == "posted":
        findings.append(_downtime(facts, account))
    if facts.cash < terms.capital:
        findings.append(
            f"That balance is less than the agent's `capital` of {short(terms.capital)} {account.quote}."
        )
    if facts.can_withdraw:
        findings.append("Warning: this key can withdraw funds. The desk never does: turn withdrawals off.")
    if facts.ip_restricted is False:
        findings.append("The key works from any IP address. Restrict it to this server's.")
    if account.market == "spot":
        findings.append("Short calls are refused on spot. They need `market: futures`.")
    return findings


async def _check_symbols(venue: Venue, account: Account, listed: Collection[str]) -> list[str]:
    terms = account.terms
    found = dict.fromkeys(resolve(symbol, listed) for symbol in account.whitelist(listed))
    symbols = [symbol for symbol in found if symbol and not account.excludes(symbol)]
    if not symbols:
        keys = "`symbols` or `exclude_symbols`" if account.excluded else "`symbols`"
        raise UserError(f"None of the agent's symbols trades on {account.market}. Change {keys}.")
    if account.all_symbols:  # the coins called most have the largest minimum orders
        symbols.sort(key=lambda one: (one.removesuffix(account.quote) not in ("BTC", "ETH", "SOL"), one))
    widest = max(terms.stop_loss_pct, terms.max_posted_stop_pct if terms.levels == "posted" else ZERO)
    small, too_wide = [], []
    checked = symbols[:_SYMBOLS_CHECKED]
    tickers = await asyncio.gather(*map(venue.ticker, checked))
    for symbol, ticker in zip(checked, tickers, strict=True):
        rules, price = await venue.rules(symbol), ticker.last
        stop = price * (1 - fraction(widest))
        if not big_enough(
            account.market,
            rules,
            rules.round_quantity(terms.position_cost * terms.leverage / price),
            price,
            stop,
        ):
            small.append(symbol)
        if rules.band_covers_triggers and rules.sell_band and stop <= price * rules.sell_band[0]:
            too_wide.append(symbol)
    findings = []
    if small:
        findings.append(f"`position_cost` is under the minimum order size of {', '.join(small)}. Raise it.")
    if too_wide:
        findings.append(
            f"A stop {short(widest)}% away is outside the exchange's price band on "
            f"{', '.join(too_wide)}. Set a nearer stop."
        )
    if small == symbols or (too_wide == symbols and terms.levels == "fixed"):
        raise UserError(" ".join(findings))
    return findings
