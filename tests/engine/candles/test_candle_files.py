import gzip
import zipfile
from datetime import timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.candles.files import MAX_FILE_BYTES, find_candles, load_series
from engine.candles.table import read_table
from engine.clock import from_millis
from engine.errors import UserError

START, STEP = 1_736_726_400_000, 300_000  # 13 January 2025
HEADER = "timestamp,open,high,low,close,volume"
PRICES = "1500.5,1502.25,1499,1501.125,20"
EXPECTED = [(START + index * STEP, 1500.5, 1502.25, 1499, 1501.125, 20) for index in range(3)]


def body(time=str, prices=PRICES, steps=range(3)):
    return "".join(f"{time(START + index * STEP)},{prices}\n" for index in steps)


def table(*args, header=HEADER, **kwargs):
    return f"{header}\n{body(*args, **kwargs)}"


def dated(layout, hours=0):
    return lambda millis: from_millis(millis).astimezone(timezone(timedelta(hours=hours))).strftime(layout)


def write(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(content, name="BTCUSDT.csv"):
    return load_series("BTCUSDT", [write(name, content)])


def rows(series):
    return list(
        zip(series.times, series.open, series.high, series.low, series.close, series.volume, strict=True)
    )


CLEAN = table()
SEMICOLONS = CLEAN.replace(",", ";")
SAME = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",").replace(";1", ";1."),
    "thousands commas": table(prices='"1,500.5","1,502.25","1,499","1,501.125",20'),
    "quoted decimal commas": table(prices='"1500,5","1502,25",1499,"1501,125",20'),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "header spelling": table(header="Open Time (UTC),OPEN,High Price,Low,close_price,Vol."),
    "volume with its coin": table(header="unix,open,high,low,close,Volume BTC"),
    "order": table(header="time,close,low,volume,high,open", prices="1501.125,1499,20,1502.25,1500.5"),
    "title": f"Candles, saved 2025-02-01\n\nsep=,\n{CLEAN}",
    "yfinance": "Price,Open,High,Low,Close,Volume\nTicker"
    + ",BTC-USD" * 5
    + "\nDatetime,,,,,\n"
    + body(dated("%Y-%m-%d %H:%M:%S+00:00")),
    "yfinance, by ticker": "Ticker"
    + ",BTC-USD" * 5
    + "\nPrice,Close,High,Low,Open,Volume\n,,,,,\nDate,,,,,\n"
    + body(dated("%Y-%m-%d %H:%M"), "1501.125,1502.25,1499,1500.5,20"),
    "Yahoo, with a row that it lacks": table(
        prices="1500.5,1502.25,1499,1501.125,1400,20", header="Date,Open,High,Low,Close,Adj Close,Volume"
    )
    + body(prices=",".join(["null"] * 6), steps=[3]),
    "Investing.com": table(
        dated('"%m/%d/%Y %H:%M"'),
        '"1,501.125","1,500.5","1,502.25","1,499.0","0.02K","-0.51%"',
        steps=[2, 1, 0],
        header='"Date","Price","Open","High","Low","Vol.","Change %"',
    ),
    "a row off the minute": CLEAN + body(lambda millis: millis + 14_789, steps=[3]),
    "wide title": f"BTC,Binance,spot,five,minutes,2025\n{CLEAN}",
    "empty lines": CLEAN.replace("\n", "\n\n"),
    "empty rows": CLEAN.replace("\n", "\n,,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "reversed": table(steps=[2, 1, 0]),
    "joined twice": CLEAN + CLEAN,
    "seconds": table(lambda millis: millis // 1000),
    "float times": table(lambda millis: f"{millis}.0"),
    "exact exponents": table(lambda millis: f"{millis:.18e}"),
    "spot klines": body(lambda millis: millis * 1000, f"{PRICES},1736726699999999,3.5,8,1.5,2.5,0"),
    "old spot klines": body(prices=f"{PRICES},1736726699999,3.5,8,1.5,2.5,0"),
    "iso": table(dated("%Y-%m-%dT%H:%M:%S.000Z")),
    "iso with an offset": table(dated("%Y-%m-%d %H:%M:%S%z", -5)),
    "day first": table(dated("%d/%m/%Y %H:%M")),
    "month first": table(dated("%m/%d/%y %I:%M %p")),
    "month by name": table(dated('"%b %d, %Y %H:%M"')),
    "day and hour apart": table(dated("%Y.%m.%d,%H:%M"), header="Date,Time,Open,High,Low,Close,Volume"),
}
REFUSED = {
    "line 3: open 'NaN' is not a number": table(steps=[0]) + body(prices="NaN,2,1,1,1", steps=[1]),
    "line 2: close '' is not a number": table(prices="1,2,1,,1"),
    "line 2: the candle is impossible (open 5, high 4, low 1, close 2": table(prices="5,4,1,2,1"),
    "the low must be the lowest": table(prices="2,4,3,3,1"),
    "a price must be above zero": table(prices="0,0,0,0,0"),
    "the volume cannot be negative": table(prices="1,1,1,1,-1"),
    "line 6: the candle is impossible": CLEAN + "\n" + body(prices="5,4,1,2,1", steps=[3]),
    "line 5: the candle of 2025-01-13 00:05:00 UTC (open 1,": CLEAN + body(prices="1,1,1,1,1", steps=[1]),
    "line 2: the time '1.74E+12' was rounded by a spreadsheet": table(lambda millis: f"{millis:.2E}"),
    "times must not be rounded": f"{HEADER}\n1740000000000,1,1,1,1,1\n1740000000000,2,2,2,2,2",
    "line 2: the time '01/02/2025 00:00' may have the day or the month": table(dated("01/02/2025 %H:%M")),
    "line 2: the time '45670' is not a time": table(lambda _: 45670),
    "line 2: 2025-01-13 00:04:59.999 UTC is not on a whole minute": table(lambda millis: millis + STEP - 1),
    "line 2: open '1,500' may have decimals": table(prices="1.500,1.502,1.499,1.501,20")
    .replace(",", ";")
    .replace(".", ","),
    "has 10 cells, not 6": table(prices="1,5,2,5,1,2,2,1,7"),
    "line 5: '1736727300000,1500.5,15' has 3 cells, not 6": CLEAN + "1736727300000,1500.5,15",
    "has no column for low": table(header="timestamp,open,high,bottom,close,volume"),
    "has no column for time": table(header="time (UTC+3),open,high,low,close,volume"),
    "two columns are named 'close'": table(header="timestamp,open,high,low,close,close"),
    "line 5: from 2025-01-13 00:15:00 UTC the candles are 1h apart, but others are 5m": table(
        steps=[0, 1, 2, *range(3, 200, 12)]
    ),
    "line 22: 2025-01-13 01:36:00 UTC is 1m after": table(steps=range(20))
    + f"{START + 96 * 60_000},{PRICES}",
    "has one candle": table(steps=[0]),
    "There are no candles": HEADER,
    "is empty": "",
    "is not a table of candles: it starts '<html>'": "<html>\n404",
    "is not UTF-8": CLEAN.encode("utf-16"),
}


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_gives_the_same_candles(form):
    series = load(SAME[form])
    assert (rows(series), series.interval_ms) == (EXPECTED, STEP)


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_cannot_be_right_is_refused_with_its_cause(message):
    with pytest.raises(UserError) as refusal:
        load(REFUSED[message])
    assert message in str(refusal.value)
    assert "BTCUSDT.csv" in str(refusal.value)


@pytest.mark.parametrize(
    ("header", "prices"), [(HEADER, "1,2,1,2,"), ("time,open,high,low,close", "1,2,1,2")]
)
def test_a_file_without_volumes_has_zeros(header, prices):
    assert rows(load(table(prices=prices, header=header)))[0] == (START, 1, 2, 1, 2, 0)


def test_gaps_stay_gaps():
    series = load(table(steps=[0, 1, 5, 900]))
    assert (len(series), series.interval_ms) == (4, STEP)


def test_the_name_gives_the_interval_of_a_single_candle():
    assert load(table(steps=[0]), "BTCUSDT-1h.csv").interval_ms == 3_600_000


def test_a_name_that_contradicts_the_rows_is_refused():
    with pytest.raises(UserError, match="named for 1h candles, but its rows are 5m apart"):
        load(CLEAN, "BTCUSDT-1h.csv")


def test_two_intervals_of_one_symbol_are_refused():
    with pytest.raises(UserError, match=r"a\.csv has 5m; b\.csv has 1h"):
        load_series("BTCUSDT", [write("a.csv", CLEAN), write("b.csv", table(steps=[12, 24]))])


def test_a_binance_download_is_read_as_it_lies():
    month = Path("data/spot/monthly/klines/1000PEPEUSDT/5m")
    write(month / "1000PEPEUSDT-5m-2025-01.zip.CHECKSUM", "abc")
    with zipfile.ZipFile(month / "1000PEPEUSDT-5m-2025-01.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("1000PEPEUSDT-5m-2025-01.csv", body(lambda millis: millis * 1000, steps=[1, 2]))
        archive.writestr("__MACOSX/._1000PEPEUSDT-5m-2025-01.csv", b"\xff\x00")
    write(month / "1000PEPEUSDT-5m-2024-12.csv.gz", gzip.compress(table(steps=[0, 1]).encode()))
    write("data/spot/monthly/trades/1000PEPEUSDT-trades-2025-01.csv", "1,2")
    write("data/futures/markPriceKlines/1000PEPEUSDT-5m-2025-01.csv", "1,2")
    ((symbol, paths),) = find_candles(Path("data")).items()
    assert (symbol, rows(load_series(symbol, paths))) == ("1000PEPEUSDT", EXPECTED)


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("btcusdt.CSV", "BTCUSDT"),
        ("BTCUSDT (1).csv", "BTCUSDT"),
        ("BTC_USDT_USDT-5m-futures.csv", "BTCUSDT"),
        ("Binance_1INCHUSDT_1h.csv", "1INCHUSDT"),
        ("WUSDT.csv.gz", "WUSDT"),
        ("USDCUSDT.csv", "USDCUSDT"),
        ("ETHBTC-1h.csv", "ETHBTC"),
        ("sol-5m.csv", "SOLUSDT"),
        ("ETHUSDT/5m/2025-01.csv", "ETHUSDT"),
        ("ETHUSDT/january.csv", "ETHUSDT"),
        ("ETH/candles.csv", "ETHUSDT"),
        ("binance-usdt/ETH.csv", "ETHUSDT"),
    ],
)
def test_the_symbol_comes_from_the_name_or_the_folder(name, symbol):
    path = write(f"candles/{name}", "")
    assert find_candles(Path("candles")) == {symbol: [path]}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("other/BTCUSDT.csv", "candles does not exist"),
        ("candles/notes.md", "has no candle files"),
        ("candles/2025-01.csv", "nor its folder gives a symbol"),
        ("candles/BTCUSDT.xlsx", "Save it as CSV"),
        ("candles/BTCUSDT.zip", "cannot be unpacked"),
        ("candles/BTCUSDT.csv.gz", "cannot be unpacked"),
    ],
)
def test_a_folder_without_usable_files_says_why(name, message):
    write(name, CLEAN)
    with pytest.raises(UserError, match=message):
        load_series("BTCUSDT", find_candles(Path("candles"))["BTCUSDT"])


def test_an_archive_of_another_symbol_is_refused():
    with zipfile.ZipFile("BTCUSDT.zip", "w") as archive:
        archive.writestr("ETHUSDT.csv", CLEAN)
    with pytest.raises(UserError, match="which is not BTCUSDT"):
        load_series("BTCUSDT", [Path("BTCUSDT.zip")])


def test_a_file_past_the_limit_is_refused():
    with open("BTCUSDT.csv", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="over 256 MB"):
        load_series("BTCUSDT", [Path("BTCUSDT.csv")])


amounts = st.integers(1, 10**14).map(lambda units: Decimal(units).scaleb(-8))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(
    candles=st.lists(st.lists(amounts, min_size=4, max_size=4).map(sorted), min_size=2, max_size=6),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]),
    time=st.sampled_from([str, lambda millis: millis * 1000, dated("%Y-%m-%d %H:%M")]),
    order=st.permutations(range(6)),
    backwards=st.booleans(),
)
def test_written_candles_read_back_digit_for_digit(candles, marks, time, order, backwards):
    values = [(opens, high, low, close, low) for low, opens, close, high in candles]
    cells = [
        [str(time(START + index * STEP)), *(f"{value:f}".replace(".", marks[1]) for value in row)]
        for index, row in enumerate(values)
    ]
    lines = [HEADER.split(","), *(cells[::-1] if backwards else cells)]
    series = load("\n".join(marks[0].join(line[column] for column in order) for line in lines))
    read = [series.candle(index) for index in range(len(series))]
    assert [(each.open, each.high, each.low, each.close, each.volume) for each in read] == values
    assert read[-1].closes_at == from_millis(START + len(values) * STEP)


@settings(derandomize=True, database=None, deadline=None, max_examples=120)
@given(st.sampled_from(list(SAME.values())), st.integers(0, 200), st.text('019,;."\n\t-eE:\x00²', max_size=4))
def test_a_damaged_file_gives_sound_candles_or_a_message(text, at, damage):
    try:
        series = load(text[:at] + damage + text[at + 2 :])
    except UserError as error:
        assert "BTCUSDT.csv" in str(error)
    else:
        assert all(0 < low <= min(o, c) <= max(o, c) <= high for _, o, high, low, c, _ in rows(series))


def test_real_kline_files_are_read(real_data):
    found = {
        (folder.name.removeprefix("binance_vision_"), symbol): load_series(symbol, paths)
        for folder in (real_data / "kline_formats").iterdir()
        for symbol, paths in find_candles(folder).items()
    }
    assert {key: (len(series), series.interval_ms) for key, series in found.items()} == {
        ("spot", "BTCUSDT"): (6, 3_600_000),
        ("futures_um", "BTCUSDT"): (288, STEP),
        ("futures_um", "1000PEPEUSDT"): (288, STEP),
        ("futures_um", "NEARUSDT"): (1440, 60_000),
    }


def test_rows_off_the_minute_are_left_out_with_a_word_but_closing_times_are_refused():
    good, notes = write("BTCUSDT-5m-a.csv", table(steps=range(6))), []
    strays = write("BTCUSDT-5m-b.csv", body(lambda millis: millis + 14_500, steps=[8, 9]))
    assert len(load_series("BTCUSDT", [good, strays], notes.append)) == 6
    assert notes == [
        "Candles that do not open on a whole minute are left out: 2, the first in BTCUSDT-5m-b.csv, line 1."
    ]
    closing = write("BTCUSDT-5m-c.csv", body(lambda millis: millis - 1, steps=[8, 9]))
    with pytest.raises(UserError, match="not on a whole minute"):
        load_series("BTCUSDT", [good, closing])


def test_dollar_prices_stand_in_only_where_the_pair_has_none():
    for name in ("BTC-USD", "ETH-USD", "ETHUSDT", "SOL-EUR"):
        write(f"in/{name}.csv", CLEAN)
    notes = []
    found = find_candles(Path("in"), notes.append)
    assert (found["BTCUSDT"], found["ETHUSDT"]) == ([Path("in/BTC-USD.csv")], [Path("in/ETHUSDT.csv")])
    assert ["backs no call" in note for note in notes] == [False, True, True]
    assert "SOLUSDT" not in found


def test_volumes_may_be_shortened_or_missing():
    volumes = ("45.67K", "1.2M", "-", "", "7")
    lines = (body(prices=f"1.5,2,1,1,{volume}", steps=[step]) for step, volume in enumerate(volumes))
    assert list(load(f"{HEADER}\n{''.join(lines)}").volume) == [45_670, 1_200_000, 0, 0, 7]


def read_by_cell(text):
    """A comment is one thing that leaves a file to the slowest reader."""
    return read_table("BTCUSDT.csv", text + "# the end\n")


@settings(max_examples=40)
@given(st.from_regex(r"[1-9][0-9]{0,20}(\.[0-9]{1,20})?(e-[0-9])?", fullmatch=True))
def test_every_reader_gives_the_same_number(price):
    text = table(prices=",".join([price] * 5))
    assert read_table("BTCUSDT.csv", text).values.tolist() == read_by_cell(text).values.tolist()


def test_a_long_file_of_bare_numbers_keeps_every_row_and_its_line():
    text = table(lambda millis: millis * 10**6, steps=range(3000), header=f"Prices in €\n{HEADER}")
    fast, slow = read_table("BTCUSDT.csv", text), read_by_cell(text)
    assert fast.times.tolist() == slow.times.tolist() == [START + step * STEP for step in range(3000)]
    assert fast.lines.tolist() == slow.lines.tolist()
    assert fast.values.tolist() == slow.values.tolist()


@pytest.mark.parametrize(
    "faulty",
    [
        f"{START},5,5,5,5\n{START},5,5,5,5,5,5",  # together they have the cells of two rows
        f"{START},5,5,5,true,5",
        f"{START},5,5,5,[5],5",
        f"{START},5,5,5,,5",
        f"{START},5,5,5,5,1e999",
        f"{START},5,5,5,5,{'9' * 400}",
    ],
)
def test_a_fault_far_down_a_file_of_bare_numbers_is_refused_by_its_line(faulty):
    with pytest.raises(UserError, match="line 2002"):
        load(f"{table(steps=range(1, 2001))}{faulty}\n")
