"""Hyperliquid's two routes and its socket. Each signature is checked by recovering its signer."""

import json
import re
from decimal import Decimal
from functools import cached_property, lru_cache

from ccxt.base.msgpack import packb
from ccxt.static_dependencies import keccak
from ccxt.static_dependencies.ethabi import abi, typed_data
from coincurve import PrivateKey, PublicKey

from engine.exchanges.hyperliquid.ids import from_cloid
from tests.standins.matching.book import Order
from tests.standins.matching.faults import Fault
from tests.standins.matching.gateway import Gateway, book, decimal
from tests.standins.matching.perpetuals import PerpetualsBook
from tests.standins.matching.prices import DAY, millis
from tests.standins.matching.wire import Refused, Reply, plain

OWN_KEY, API_KEY = (f"0x{digit * 64}" for digit in "12")
LIGHT = ("l2Book", "allMids", "clearinghouseState", "orderStatus", "spotClearinghouseState", "exchangeStatus")
REFUSALS = {
    "halted": "Trading is halted.",
    "zero": "Order has zero size.",
    **dict.fromkeys(("step", "too_large"), "Order has invalid size."),
    "tick": "Price must be divisible by tick size.",
    **dict.fromkeys(
        ("too_high", "too_low"), "Order price cannot be more than 80% away from the reference price"
    ),
    "notional": "Order must have minimum value of $10.",
    **dict.fromkeys(("margin", "margin_for_leverage"), "Insufficient margin to place order."),
    "bracket": "Order would exceed the maximum position size for current leverage.",
    "nothing_to_reduce": "Reduce only order would increase position.",
    **dict.fromkeys(("passed", "attached"), "Invalid TP/SL price."),
    "too_many_stops": "Too many open orders",
    "leverage": "Invalid leverage value",
    "lower_leverage": "Isolated position does not have sufficient margin available to decrease leverage.",
}
# The order in which the server writes an action out again, to check its signature.
FIELDS = [
    "type",
    "orders",
    "cancels",
    "grouping",
    "asset",
    "isCross",
    "leverage",
    "cloid",
    "a",
    "b",
    "p",
    "s",
    "r",
    "t",
    "c",
    "o",
    "isMarket",
    "triggerPx",
    "tpsl",
]


# Keccak is slow in Python. ccxt and the checks below hash the same bytes, so they share one memory of it.
_hashed = lru_cache(256)(lambda data, sha3=keccak.SHA3: bytes(sha3(data)))


def digest(data):
    return _hashed(bytes(data))


keccak.SHA3 = abi.keccak = typed_data.keccak = digest


@lru_cache
def address(public_key):
    return f"0x{digest(public_key[1:])[-20:].hex()}"


def address_of(key):
    return address(PrivateKey.from_hex(key[2:]).public_key.format(compressed=False))


def rewritten(value, field=None):
    if isinstance(value, dict):
        order = sorted(value, key=lambda key: FIELDS.index(key) if key in FIELDS else len(FIELDS))
        return {key: rewritten(value[key], key) for key in order}
    if isinstance(value, list):
        return list(map(rewritten, value))
    return plain(Decimal(value)) if field in ("p", "s", "triggerPx") else value


def signer(body, *, testnet):
    """By EIP-712. Anything but the exact bytes gives some other address."""
    action = packb(rewritten(body["action"])) + body["nonce"].to_bytes(8) + b"\0"
    action += b"\0" + body["expiresAfter"].to_bytes(8) if "expiresAfter" in body else b""
    domain = digest(b"EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)")
    domain += digest(b"Exchange") + digest(b"1") + (1337).to_bytes(32) + bytes(32)
    agent = digest(b"Agent(string source,bytes32 connectionId)") + digest(b"b" if testnet else b"a")
    message = digest(b"\x19\x01" + digest(domain) + digest(agent + digest(action)))
    r, s, v = (body["signature"][part] for part in "rsv")
    signature = int(r, 16).to_bytes(32) + int(s, 16).to_bytes(32) + bytes([v - 27])
    return address(
        PublicKey.from_signature_and_message(signature, message, hasher=None).format(compressed=False)
    )


def error(text):
    return Reply(200, {"status": "err", "response": text})


def statuses(kind, *listed):
    return Reply(200, {"status": "ok", "response": {"type": kind, "data": {"statuses": list(listed)}}})


def well_formed(holds):
    if not holds:
        raise Refused(Reply(422, "Failed to deserialize the JSON body into the target type"))
    return holds


class HyperliquidAccount(PerpetualsBook):
    fee_asset = "USDC"
    maker_rate, taker_rate = Decimal("0.00015"), Decimal("0.00045")
    fired_orders_keep_their_id = True
    ends_stops_when_flat = True
    stops_an_account = 1000
    refuses_attached_alone = False  # or else its entry is refused with it

    def __init__(self, market):
        super().__init__(market)
        self.cloids = {}

    def refusal(self, kind):
        return Refused(statuses("order", {"error": REFUSALS[kind]}))

    def trade_id(self, trade):
        """A hash, which does not count up."""
        return str(trade.id * 7_919_000_003 % 2**40)

    def _check(self, order):
        """A client id may be used again. Only an order that closes a whole position has no minimum."""
        name, order.client_id = order.client_id, None
        super()._check(order)
        order.client_id = name
        value = order.quantity * min(
            order.reach or order.price or 10**9, order.stop_price or self.market.reference(order.symbol)
        )
        if order.reduce_only and value < 10 and order.quantity < self._reducible(order):
            raise self.refusal("notional")
        if order.stop_price:
            self._by_mark.add(order)

    def check_attached(self, entry):
        super().check_attached(entry)
        if entry.quantity * min(entry.attached.reach, entry.attached.stop_price) < 10:
            raise self.refusal("notional")

    def _enter_attached(self, stop):
        self.cloids[stop] = self.cloids[stop.carrier.attached]
        self._by_mark.add(stop)
        self._enter(stop)

    def cancel_for_margin(self, entry):
        """Its stop is then placed as if it had filled whole."""
        self.expire(entry)
        if entry.attached and entry.filled:
            self._place_attached(entry, entry.quantity)

    def _on_the_tick(self, listing, price):
        _, digits, exponent = price.normalize().as_tuple()
        return exponent >= 0 or (len(digits) <= 5 and -exponent <= 6 + listing.step.adjusted())

    def _view(self, order):
        """A reduce-only order that was cut shows as filled whole. A trigger that has fired is wiped."""
        waits = bool(order.stop_price) and not order.triggered
        left = 0 if order.status == "FILLED" else order.asked - order.filled
        kind = {"STOP_MARKET": "Stop Market", "TAKE_PROFIT_MARKET": "Take Profit Market"}.get(
            order.type, order.type.title()
        )
        row = {
            "coin": self.market.listings[order.symbol].name,
            "oid": order.id,
            "cloid": self.cloids.get(order),
        }
        row |= {"side": "B" if order.side == "BUY" else "A", "limitPx": plain(order.price or order.reach)}
        row |= {
            "origSz": plain(order.asked),
            "sz": plain(left),
            "orderType": kind,
            "reduceOnly": order.reduce_only,
        }
        row |= {"isTrigger": waits, "triggerPx": plain(order.stop_price) if waits else "0.0"}
        row |= {"tif": None if waits else order.time_in_force.title(), "timestamp": order.placed_at}
        ended = {"FILLED": "filled", "CANCELED": "canceled", "REJECTED": "reduceOnlyRejected"}
        expired = (
            "reduceOnlyCanceled"
            if waits
            else "filled"
            if order.filled and order.time_in_force == "IOC"
            else "canceled"
        )
        status = "open" if order.is_open else ended.get(order.status, expired)
        if order.triggered and order.status == "FILLED" and not self.names_fired_orders:
            row, status = row | {"sz": row["origSz"]}, "triggered"
        return {"order": row, "status": status, "statusTimestamp": self.market.now()}

    def _event(self, order):
        if order.status == "PARTIALLY_FILLED":
            return {"channel": "userFills", "data": {"fills": [{"coin": self._view(order)["order"]["coin"]}]}}
        return {"channel": "orderUpdates", "data": [self._view(order)]}


class Hyperliquid(Gateway):
    quote = "USDC"
    keys = (address_of(OWN_KEY), API_KEY)
    account_type = HyperliquidAccount
    socket_paths = ("/ws",)
    own_coins = (("1000PEPE", "0.01 0.000001 1", {"name": "kPEPE"}),)
    faults = {  # noqa: RUF012
        "timeout": Fault.http(504, executes=True),
        "overloaded": Fault(reply=Reply(500, None)),
        "rate limit": Fault(reply=Reply(429, None), blocks_for=5),
        "ban": Fault(reply=Reply(403, "<html>Request blocked.</html>"), blocks_for=40),
        "refusal": Fault(reply=error("Only post-only orders allowed immediately after network upgrade")),
        "clock": Fault(reply=error("Action already expired")),
        "region": Fault(reply=Reply(403, "The distribution is configured to block access from your country")),
    }

    def __init__(self, clock=None):
        super().__init__(clock)
        self.agents = {address_of(API_KEY): self.keys[0]}  # an API wallet: its account
        self.abstraction = "default"
        self._nonces = set()

    def listing_fields(self, coin, market):
        name = f"@{len(self.markets['spot'].listings) * 2}" if market == "spot" else coin
        band = (Decimal("0.2"), Decimal("1.8"))
        return {
            "name": name,
            "min_notional": Decimal(10),
            "max_stops": 1000,
            "buy_band": band,
            "sell_band": band,
        }

    def answer(self, connection, message):
        if message["method"] == "ping":
            return {"channel": "pong"}
        asked = message["subscription"]
        if asked.get("user", self.keys[0]) == self.keys[0]:
            change = (
                connection.streams.add if message["method"] == "subscribe" else connection.streams.discard
            )
            change(asked.get("coin", asked["type"]))
        return {"channel": "subscriptionResponse", "data": message}

    def price_messages(self, connection, market, listing):
        if listing.name not in connection.streams:
            return []
        channel = "activeSpotAssetCtx" if market.name == "spot" else "activeAssetCtx"
        return [{"channel": channel, "data": {"coin": listing.name, "ctx": self._day(market, listing)}}]

    def account_messages(self, connection, event):
        return [event] if event["channel"] in connection.streams else []

    def _purpose(self, method, path, params):
        return path == "/exchange", params.get("action", {}).get("orders", [{}])[0].get("c")

    @cached_property
    def _questions(self):
        return {
            "exchangeStatus": lambda _: {"specialStatuses": None, "time": self.now()},
            "meta": self._meta,
            "spotMeta": self._spot_meta,
            "metaAndAssetCtxs": lambda _: [self._meta(_), [self._day(*one) for one in self._all("futures")]],
            "spotMetaAndAssetCtxs": lambda _: [
                self._spot_meta(_),
                [self._day(*one) for one in self._all("spot")],
            ],
            "allMids": lambda _: {
                one.name: plain(market.last(one.symbol)) for market, one in self._all(*self.markets)
            },
            "l2Book": self._order_book,
            "candleSnapshot": self._candles,
            "fundingHistory": self._funding_rates,
            "userRole": self._role,
            "userAbstraction": lambda _: json.dumps(self.abstraction),
            "activeAssetData": self._asset_data,
            "orderStatus": self._order_status,
            "frontendOpenOrders": self._open_orders,
            "userFillsByTime": self._fills,
            "userFunding": self._funding,
            "clearinghouseState": self._state,
            "spotClearinghouseState": self._spot_state,
        }

    def _execute(self, request, payload, headers):
        params, kind = request.params, request.params.get("type")
        weight = 1 if request.is_write else 2 if kind in LIGHT else 60 if kind == "userRole" else 20
        if self.over_limit("address", 1200, 60, weight):
            return Reply(429, None)
        if request.is_write:
            return self._act(params)
        question = well_formed(self._questions.get(kind))
        well_formed(re.fullmatch("0x[0-9a-fA-F]{40}", params.get("user", self.keys[0])))
        if kind != "userRole" and params.get("user", self.keys[0]) != self.keys[0]:
            return Reply(200, Hyperliquid(self.clock)._questions[kind](params))  # some other account
        return Reply(200, question(params))

    def _act(self, body):
        action, nonce = body["action"], body["nonce"]
        assert "builder" not in action, f"An order with a builder's fee: {action}"
        assert action["type"] in ("order", "cancel", "cancelByCloid", "updateLeverage"), (
            f"Not the desk's: {action}"
        )
        by = signer(body, testnet=self.demo)
        if self.agents.get(by, by) != self.keys[0]:
            return error(f"User or API Wallet {by} does not exist.")
        if nonce in self._nonces or not self.now() - 2 * DAY < nonce < self.now() + DAY:
            return error(f"Invalid nonce: duplicate nonce {nonce}")
        self._nonces.add(nonce)
        if body.get("expiresAfter", self.now()) < self.now():
            return self.faults["clock"].reply
        if action["type"] == "order":
            well_formed(len(action["orders"]) == {"na": 1, "normalTpsl": 2}.get(action["grouping"]))
            return statuses("order", *self._place(*map(self._parse, action["orders"])))
        if action["type"] == "updateLeverage":
            return self._update_leverage(action)
        [asked] = action["cancels"]
        order = self._asked_for(asked.get("o", asked.get("cloid")))
        if not (order and order.is_open and order.symbol == self._asset(asked.get("a", asked.get("asset")))):
            return statuses("cancel", {"error": "Order was never placed, already canceled, or filled."})
        self.futures._cancel(order, "api")
        return statuses("cancel", "success")

    def _asset(self, index):
        return list(self.futures.market.listings)[index]

    def _parse(self, terms):
        account, cloid, price = self.futures, terms.get("c"), well_formed(decimal(terms["p"]))
        well_formed(cloid is None or re.fullmatch("0x[0-9a-f]{32}", cloid))
        side, size = "BUY" if terms["b"] else "SELL", well_formed(decimal(terms["s"]))
        order = Order(self._asset(terms["a"]), side, "LIMIT", size, from_cloid(cloid or ""), asked=size)
        order.reduce_only, account.cloids[order] = terms["r"], cloid
        if trigger := terms["t"].get("trigger"):
            well_formed(trigger["isMarket"] is True and trigger["tpsl"] in ("sl", "tp"))
            order.type = "STOP_MARKET" if trigger["tpsl"] == "sl" else "TAKE_PROFIT_MARKET"
            order.stop_price, order.reach = well_formed(decimal(trigger["triggerPx"])), price
            if not account._on_the_tick(account.market.listings[order.symbol], price):
                raise account.refusal("tick")
        else:
            order.price = price
            order.time_in_force = well_formed({"Gtc": "GTC", "Ioc": "IOC"}.get(terms["t"]["limit"]["tif"]))
        return order

    def _place(self, order, stop=None):
        account = self.futures
        if stop is None:
            return [self._outcome(account.submit(order))]
        well_formed(stop.reduce_only and stop.type == "STOP_MARKET" and stop.side != order.side)
        well_formed((stop.symbol, stop.quantity) == (order.symbol, order.quantity))
        order.attached, stop.carrier = stop, order
        try:
            account.check_attached(order)
        except Refused as refusal:
            if not account.refuses_attached_alone:
                raise
            order.attached = None
            return [self._outcome(account.submit(order)), *refusal.reply.body["response"]["data"]["statuses"]]
        account.submit(order)
        return [self._outcome(order), "waitingForFill" if order.is_open else "waitingForTrigger"]

    def _outcome(self, order):
        if order.is_open:
            return {"resting": {"oid": order.id, "cloid": self.futures.cloids[order]}}
        if not order.filled:
            return {"error": "Order could not immediately match against any resting orders."}
        return {
            "filled": {
                "oid": order.id,
                "totalSz": plain(order.filled),
                "avgPx": plain(order.cost / order.filled),
            }
        }

    def _update_leverage(self, action):
        symbol, margin = self._asset(action["asset"]), "CROSSED" if action["isCross"] else "ISOLATED"
        well_formed(isinstance(action["leverage"], int))
        if self.futures.held(symbol) and self.futures.positions[symbol].margin_type != margin:
            return error("Cannot switch leverage type with open position.")
        try:
            self.futures.set_leverage(symbol, action["leverage"])
        except Refused as refusal:
            return error(refusal.reply.body["response"]["data"]["statuses"][0]["error"])
        self.futures.positions[symbol].margin_type = margin
        return Reply(200, {"status": "ok", "response": {"type": "default"}})

    def _all(self, *names):
        return [(market, one) for market in map(self.markets.get, names) for one in market.listings.values()]

    def _named(self, name):
        if found := [(market, one) for market, one in self._all(*self.markets) if one.name == name]:
            return found[0]
        raise Refused(Reply(500, None))

    def _meta(self, _):
        """A delisted coin keeps its place, since orders name a coin by it."""
        rows = [
            {"name": one.name, "szDecimals": -one.step.adjusted(), "maxLeverage": 50}
            | ({} if one.status == "TRADING" else {"isDelisted": True})
            for _, one in self._all("futures")
        ]
        return {"universe": rows}

    def _spot_meta(self, _):
        tokens, pairs = [{"name": "USDC", "szDecimals": 8, "index": 0}], []
        for _, one in self._all("spot"):
            coin, index = one.symbol.removesuffix("USDC"), int(one.name[1:])
            name = f"U{coin}" if coin in ("BTC", "ETH", "SOL") else coin
            tokens.append({"name": name, "szDecimals": -one.step.adjusted(), "index": index + 5})
            pairs.append({"name": one.name, "tokens": [index + 5, 0], "index": index})
        return {"tokens": tokens, "universe": pairs}

    def _day(self, market, listing):
        opened, _, _, last, _, turnover = map(plain, market.day(listing.symbol))
        row = {
            "prevDayPx": opened,
            "midPx": last,
            "dayNtlVlm": turnover,
            "markPx": plain(market.reference(listing.symbol)),
        }
        return row | (
            {"coin": listing.name} if market.name == "spot" else {"funding": plain(market.funding_rate)}
        )

    def _order_book(self, params):
        market, listing = self._named(params["coin"])
        sides = book(market, listing, 20 if listing.status == "TRADING" else 0)
        return {
            "levels": [
                [{"px": plain(price), "sz": plain(size), "n": 1} for price, size in side] for side in sides
            ]
        }

    def _candles(self, params):
        asked = params["req"]
        (market, listing), length = self._named(asked["coin"]), millis(asked["interval"])
        start = max(asked["startTime"] - asked["startTime"] % length, (self.now() // length - 4999) * length)
        bars = market.bars(listing.symbol, asked["interval"], start, asked["endTime"], 5000)
        return [{"t": at, **dict(zip("ohlcv", map(plain, values), strict=True))} for at, *values in bars]

    def _funding_rates(self, params):
        period = range(params["startTime"], params.get("endTime", self.now()) + 1)
        rates = self.futures.market.funding_rates
        return [
            {"coin": params["coin"], "fundingRate": plain(rate), "time": at}
            for at, rate in rates
            if at in period
        ][:500]

    def _role(self, params):
        if account := self.agents.get(params["user"]):
            return {"role": "agent", "data": {"user": account}}
        return {"role": "user" if params["user"] == self.keys[0] else "missing"}

    def _asset_data(self, params):
        settings = self.futures.positions[self._named(params["coin"])[1].symbol]
        kind = "isolated" if settings.margin_type == "ISOLATED" else "cross"
        return {"leverage": {"type": kind, "value": settings.leverage}}

    def _asked_for(self, name):
        orders = reversed(self.futures.orders)
        return next(
            (order for order in orders if name in (order.id, self.futures.cloids.get(order, ""))), None
        )

    def _order_status(self, params):
        well_formed(isinstance(params["oid"], int) or re.fullmatch("0x[0-9a-f]{32}", params["oid"]))
        view = (order := self._asked_for(params["oid"])) and self.futures._seen(order)
        return {"status": "order", "order": view} if view else {"status": "unknownOid"}

    def _open_orders(self, _):
        views = map(self.futures._seen, reversed(self.futures.orders))
        return [view["order"] for view in views if view and view["status"] == "open"]

    def _fills(self, params):
        account = self.futures
        return [
            {key: trade.order.views[0][1]["order"][key] for key in ("coin", "oid", "side")}
            | {"tid": int(account.trade_id(trade)), "px": plain(trade.price), "sz": plain(trade.quantity)}
            | {"fee": plain(trade.fee), "feeToken": "USDC", "time": trade.at}
            for trade in account.trades
            if trade.at >= params["startTime"] and account._visible(trade.at)
        ][:2000]

    def _funding(self, params):
        """After eight days a payment shows only within its day's sum."""
        rows = []
        for paid in (paid for paid in self.futures.funding if self.futures._visible(paid["time"])):
            is_old, name = (
                self.now() - paid["time"] > 8 * DAY,
                self.futures.market.listings[paid["symbol"]].name,
            )
            delta = {
                "type": "funding",
                "coin": name,
                "usdc": paid["income"],
                "nSamples": 1 if is_old else None,
            }
            rows.append(
                {"time": paid["time"] - paid["time"] % DAY * is_old, "hash": f"0x{0:064}", "delta": delta}
            )
        return [row for row in rows if row["time"] >= params["startTime"]][:500]

    def _state(self, _):
        account, rows, value = self.futures, [], self.futures.wallet
        for symbol, _, one in account.held():
            level, result = (
                account.liquidation_price(symbol),
                one.amount * (account.market.last(symbol) - one.entry),
            )
            row = {
                "coin": account.market.listings[symbol].name,
                "szi": plain(one.amount),
                "unrealizedPnl": plain(result),
            }
            rows.append(
                {"type": "oneWay", "position": row | {"liquidationPx": f"{level:.8f}" if level else None}}
            )
            value += result
        value, free = (0, 0) if self.abstraction == "unifiedAccount" else (value, account.available())
        return {
            "assetPositions": rows,
            "marginSummary": {"accountValue": plain(value)},
            "withdrawable": plain(free),
        }

    def _spot_state(self, _):
        account = self.futures
        row = {
            "coin": "USDC",
            "total": plain(account.wallet),
            "hold": plain(account.wallet - account.available()),
        }
        return {"balances": [row] if self.abstraction == "unifiedAccount" else []}
