"""Hyperliquid's client ids are sixteen bytes. The desk's own fit, so a restored record knows them."""

import hashlib
import re

from engine.trading.order_ids import OrderId, attached_id, carrier_id

_MARK = "0x5de5c0de"
_LETTERS = "este"
_ATTACHED = 3  # the stop that the entry of this number carries
_PACKED = re.compile(rf"{_MARK}([0-9a-f]{{12}})([0-3])([0-9a-f]{{6}})([01])([0-9a-f]{{4}})")


def to_cloid(client_id: str) -> str:
    carrier = carrier_id(client_id)
    if ours := OrderId.parse(carrier or client_id):
        kind = _ATTACHED if carrier else _LETTERS.index(ours.letter)
        run = f"1{ours.run[1:]}" if ours.run else "00000"
        packed = f"{_MARK}{ours.trade[2:]}{kind}{ours.number:06x}{run}"
        if from_cloid(packed) == client_id:
            return packed
    return f"0x{hashlib.sha256(client_id.encode()).hexdigest()[:32]}"


def from_cloid(cloid: str) -> str:
    """One that is not the desk's stays as it is."""
    if not (found := _PACKED.fullmatch(cloid)):
        return cloid
    trade, letter, number, has_run, run = found.groups()
    name = str(OrderId(f"sd{trade}", _LETTERS[int(letter)], int(number, 16), f"r{run}" * int(has_run)))
    return attached_id(name) if int(letter) == _ATTACHED else name
