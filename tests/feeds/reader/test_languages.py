from decimal import Decimal as D

import pytest

from feeds.reader import Call, names_symbol, read

LEVELS = "Entry 150\nTP 155\nSL 146"


@pytest.mark.parametrize(
    "text",
    [
        "وصلنا الهدف الأول\nSOL LONG\n✅ TP1 155 (+3.3%)",
        f"وصلنا الهدف الأول\nSOL LONG\n{LEVELS}",
        "SOL LONG\nدخول 150\nهدف 155 تحقق\nوقف 146",
        f"SOL LONG\n{LEVELS}\nلا تدخل",
        "SOL long\nGirmeyin",
        "SOL long\nGiriş: 150\nHedef geldi: 155\nStop: 146",
        "SOL long\nGiriş: 150\nHedef: 155\nStop: 146\nKazanç: +30%",
        "SOL long\nEntrada 150\nObjetivo 155 conseguido\nStop 146",
        f"Bitte nicht kaufen\nSOL long\n{LEVELS}",
        f"SOL long\n{LEVELS}\nPremière cible touchée",
        f"Jangan masuk: SOL long\n{LEVELS}",
        "SOL long\nTP1 155 tercapai",
        f"목표 달성\nSOL long\n{LEVELS}",
        "SOL long\nしないで",
        f"Ціль досягнута\nSOL long\n{LEVELS}",
        "Lengo limefikiwa\nSOL LONG\n✅ TP1 155",
        "Close SOL long değil",
    ],
)
def test_words_that_may_deny_or_report_in_an_unknown_language_stop_an_order(text):
    assert read(text).calls == ()


@pytest.mark.parametrize(
    "text",
    [
        "SOL LONG\nدخول 150\nالهدف الأول 155\nوقف 146",
        "Yön: LONG\nCoin adı: SOL/USDT\nGiriş bölgesi: 150\nHedef: 155\nStop: 146",
        "SOL long\nZona de entrada: 150\nObjetivo: 155\nStop: 146\nTemporalidad: 4h",
        f"SOL long\n{LEVELS}\nSymmetrical triangle, manage your exposure",
    ],
)
def test_a_call_that_is_all_labels_is_read_in_any_language(text):
    assert read(text).entries == (Call("SOLUSDT", "long", (150,), 146, (155,)),)


@pytest.mark.parametrize(
    "heading",
    [
        "#我的小狐/USDT LONG",
        "我的小狐USDT long",
        "$我的小狐 long",
        "#我的小狐 做多",
        "做多我的小狐/USDT",
        "币种：我的小狐/USDT 多",
    ],
)
def test_a_ticker_may_be_in_chinese_characters(heading):
    text = f"{heading}\nEntry 0.5\nTP 0.55\nSL 0.48"
    assert read(text).entries == (Call("我的小狐USDT", "long", (D("0.5"),), D("0.48"), (D("0.55"),)),)
    assert names_symbol(text, "我的小狐USDT") and not names_symbol(text, "老虎USDT")


def test_a_chinese_ticker_is_closed_by_name_and_a_chinese_hashtag_hides_no_coin():
    assert read("我的小狐 平仓", held=["我的小狐USDT"]).exits == (Call("我的小狐USDT", None),)
    assert [call.symbol for call in read(f"#每日分享\nSOL long\n{LEVELS}").entries] == ["SOLUSDT"]
    assert [call.symbol for call in read(f"比特币/USDT long\n{LEVELS}").entries] == ["BTCUSDT"]


@pytest.mark.parametrize("text", ["SOL long, TP 160 (+6%)", f"SOL long\n{LEVELS}\nPosted by Dan, 9 am EST"])
def test_an_english_call_is_not_held_to_the_stricter_rule(text):
    assert read(text).kind == "entry"
