"""The owner's own trades, and the whole account."""

from decimal import Decimal
from typing import Annotated, Any

import typer

from bot.bridge.client import Unconfirmed, call
from bot.cli.options import Yes, agent_names
from bot.cli.output import NO_AGENT, JsonFlag, print_json, print_table, say
from bot.locations import find_home

app = typer.Typer()
Trade = Annotated[str, typer.Argument(help="Its id, as `signaldesk status` shows it.")]


@app.command("open")
def open_trade(
    name: Annotated[
        str, typer.Argument(help="The agent whose account and limits it goes by.", autocompletion=agent_names)
    ],
    text: Annotated[list[str], typer.Argument(help='As "SOL long 150 sl 146 tp 155 160".')],
    cost: Annotated[
        str | None, typer.Option(metavar="AMOUNT", help="The margin, in the place of the agent's sizing.")
    ] = None,
    yes: Yes = False,
    as_json: JsonFlag = False,
) -> None:
    """Open a trade of your own, at your own levels."""
    _report(confirmed_call("open", yes, as_json, name=name, text=" ".join(text), cost=cost), as_json)


@app.command()
def close(
    trade: Trade,
    percent: Annotated[
        str | None, typer.Option(metavar="N", help="The part of what is held. By default, all.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", hidden=True)] = False,
    as_json: JsonFlag = False,
) -> None:
    """Close a trade at market, or a part of it. An entry that waits is cancelled."""
    _report(call(find_home(), "close", trade_id=trade, percent=percent), as_json)


@app.command()
def move(
    trade: Trade,
    stop: Annotated[str | None, typer.Option(metavar="PRICE", help="A price, or entry.")] = None,
    targets: Annotated[
        str | None, typer.Option(metavar="PRICES", help="In the place of those still open, as 155,160.")
    ] = None,
    entries: Annotated[
        str | None, typer.Option(metavar="PRICES", help="The trade's entries anew, as 148,145.")
    ] = None,
    cancel_entries: Annotated[
        bool, typer.Option("--cancel-entries", help="Withdraw those that wait.")
    ] = False,
    yes: Yes = False,
    as_json: JsonFlag = False,
) -> None:
    """Move a trade's stop, targets or waiting entries. More risk needs your Confirm."""
    levels = {"stop": stop, "targets": targets, "entries": entries, "cancel_entries": cancel_entries}
    _report(confirmed_call("move", yes, as_json, trade_id=trade, **levels), as_json)


@app.command()
def balance(as_json: JsonFlag = False) -> None:
    """Show your wallets, and the loss if every stop is hit."""
    found = call(find_home(), "balance")
    if as_json:
        return print_json(found)
    if not found["accounts"]:
        return say(NO_AGENT)
    figures = ("wallet", "free", "margin_in_use", "loss_at_stops")
    print_table(
        ["Account", "Wallet", "Free", "Desk's margin", "Loss if every stop is hit", "Trades"],
        [
            [_account(one), *(_amount(one[key]) for key in figures), one["trades"]]
            for one in found["accounts"]
        ],
    )
    for account in found["accounts"]:
        if account["problem"]:
            say(f"{_account(account)}: the wallet could not be read. {account['problem']}")
        if others := [
            f"{one['symbol']} {one['side']} {one['quantity']}" for one in account["other_positions"]
        ]:
            say(f"{_account(account)} also holds, not through the desk: {', '.join(others)}")
    say("")
    figures = ("daily_pnl", "max_daily_loss", "open_risk", "max_open_risk")
    return print_table(
        ["All agents", "Today", "Daily loss limit", "At risk", "Risk limit"],
        [
            [f"{one['mode']} ({one['currency']})", *(_amount(one[key], "off") for key in figures)]
            for one in found["modes"]
        ],
    )


@app.command()
def limit(
    name: Annotated[str, typer.Argument(help="max_daily_loss or max_open_risk.")],
    value: Annotated[str, typer.Argument(help="An amount, a percentage, or off.")],
    yes: Yes = False,
) -> None:
    """Cap the day's loss, or the risk, of all agents together.

    Paper and live agents are counted apart. A looser limit needs your Confirm.
    """
    name = name.lower().replace("-", "_")
    say(f"{name} is {confirmed_call('set_limit', yes, limit=name, value=value)[name] or 'off'}.")


@app.command()
def approve(
    trade: Annotated[str | None, typer.Argument(help="Without it, what waits is listed.")] = None,
    yes: Yes = False,
    as_json: JsonFlag = False,
) -> None:
    """Approve the entry or the follow-up that waits on a trade."""
    if trade is not None:
        return _report(confirmed_call("answer", yes, as_json, trade_id=trade, approve=True), as_json)
    waiting = call(find_home(), "waiting")
    return print_json(waiting) if as_json else say("\n\n".join(waiting.values()) or "Nothing waits for you.")


@app.command()
def decline(trade: Trade, as_json: JsonFlag = False) -> None:
    """Decline the entry or the follow-up that waits on a trade."""
    _report(call(find_home(), "answer", trade_id=trade, approve=False), as_json)


@app.command()
def profit(as_json: JsonFlag = False) -> None:
    """Show profit by channel, coin and side, and live against paper. It needs no running desk."""
    from bot.service.hands.results import stored_report
    from bot.service.hands.twins import twins_text

    found = stored_report()
    if as_json:
        return print_json(found)
    if not found["modes"]:
        return say("Nothing has traded yet.")
    figures = ("trading", "model_cost", "net", "today", "this_week")
    columns = ["Trades", "Won", "Closed trades", "Model cost", "Net", "Today", "This week", "In"]

    def row(book: dict[str, Any]) -> list[object]:
        return [
            book["trades"],
            book["wins"],
            *(_amount(book[key]) for key in figures),
            book["currency"] or "-",
        ]

    print_table(["Mode", *columns], [[one["mode"], *row(one)] for one in found["modes"]])
    if channels := found["by_channel"]:
        say("")
        rows = [[one["mode"], one["channel"] or "not from a post", *row(one)] for one in channels]
        print_table(["Mode", "Channel", *columns], rows)
    for split in ("coin", "side"):
        if shares := found[f"by_{split}"]:
            say("")
            rows = [
                [one.mode, one.name, one.trades, one.wins, _amount(one.result), one.currency]
                for one in shares
            ]
            print_table(["Mode", split.capitalize(), "Trades", "Won", "Closed trades", "In"], rows)
    for pair in found["twins"]:
        say(f"\n{twins_text(pair)}")
    return None


def confirmed_call(method: str, yes: bool, quiet: bool = False, /, **params: Any) -> Any:
    try:
        return call(find_home(), method, confirmed=yes, **params)
    except Unconfirmed as question:
        say(str(question), aside=quiet)
        typer.confirm("Confirm", abort=True, err=quiet)
        if question.seen:
            params["seen"] = question.seen
        return call(find_home(), method, confirmed=True, **params)


def _report(done: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(done)
    else:
        say(done["text"])


def _account(account: dict[str, Any]) -> str:
    return f"{account['mode']} {account['exchange']} {account['market']} ({account['quote']})"


def _amount(amount: Decimal | str | None, absent: str = "-") -> str:
    return absent if amount is None else f"{Decimal(amount):z.2f}"
