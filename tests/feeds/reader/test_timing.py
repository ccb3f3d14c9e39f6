import pytest

from feeds.reader import read


@pytest.mark.parametrize(
    ("text", "entries", "timing"),
    [
        ("SOL long 152-150, sl 140", (152, 150), ""),
        ("SOL long\nEntry 1: 150\nEntry 2: 147\nEntry 3: 145\nSL 140", (150, 147, 145), ""),
        ("SOL long\nEntry 150, 147, 139\nSL 140", (150, 147), ""),
        ("SOL long", (), ""),
        ("SOL long now", (), "market"),
        ("SOL long\nEntry: CMP and 147\nSL 140", (147,), "market"),
        ("SOL long\nEntry: 150 (CMP) - 147\nSL 140", (150, 147), "market"),
        ("SOL 现价多，止损140", (), "market"),
        ("SOL лонг по рынку, стоп 140", (), "market"),
        ("SOL long\nCMP: 152\nEntry: 148-150\nSL 140", (148, 150), ""),
        ("SOL long\nMarket: Futures\nEntry: 150\nSL 140", (150,), ""),
        ("#SOL buy above 160\nTP 170\nSL 155", (160,), "breakout"),
        ("SOL sell below 140, tp 130, sl 145", (140,), "breakout"),
        ("SOL long on a break of 160\nTP 170\nSL 155", (160,), "breakout"),
        ("SOL buy stop\nEntry 160\nTP 170\nSL 155", (160,), "breakout"),
        ("SOL лонг на пробой 160, цель 170, стоп 155", (160,), "breakout"),
        ("SOL突破160做多，止损155，目标170", (160,), "breakout"),
        ("SOL 160 üzeri long, hedef 170, stop 155", (160,), "breakout"),
        ("SOL compra por encima de 160, objetivo 170, stop 155", (160,), "breakout"),
        ("SOL compra acima de 160 alvo 170 stop 155", (160,), "breakout"),
        ("خرید SOL بالای 160 تارگت 170 استاپ 155", (160,), "breakout"),
        ("شراء SOL فوق 160 الهدف 170 الوقف 155", (160,), "breakout"),
        ("SOL buy below 150, tp 160, sl 140", (150,), ""),
        ("SOL short 150, stop above 155", (150,), ""),
    ],
)
def test_a_call_tells_its_entries_in_posted_order_and_how_to_enter(text, entries, timing):
    (call,) = read(text).entries
    assert (call.entries, call.at_market, call.breakout) == (
        entries,
        timing == "market",
        timing == "breakout",
    )
