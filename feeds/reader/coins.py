"""Finds the coins that a text names."""

import re
from functools import lru_cache

from feeds.reader.tokens import Sign, Token, at, ends_sentence, has, lines
from feeds.reader.vocabulary import ANY_SIDES, LABELS, TRADE_WORDS, Role, coin_list, word_set

_DOLLARS = ("USDT", "USDC", "BUSD", "FDUSD", "USD", "PERP")
_DOLLAR_PAIR = re.compile(rf"(\w+?)(?:{'|'.join(_DOLLARS)})(?:PERP|M|P)?")
_TICKER = re.compile(r"(?=[0-9]*[A-Z])[A-Z0-9]{1,20}")
_BUNDLE = re.compile(
    r"^(?:10{3,6}|1M)(?=[A-Z]{2})|^K(?=(?:BONK|DOGS|FLOKI|LUNC|NEIRO|PEPE|SHIB)$)|(?<=^SHIB)1000$"
)
_NOT_WORDS = (Role.NUMBER, Role.PERCENT, Role.AMOUNT, Role.ORDINAL, Role.MARK, Role.BREAK, Role.CHECK)
_SETTLED = frozenset((Role.COIN, Role.FOREIGN, *_NOT_WORDS))


@lru_cache(maxsize=8192)
def split_pair(written: str) -> tuple[str, str]:
    """`1000pepe/usdt` is 1000PEPE and USDT. Every dollar counts as USDT."""
    word = re.sub("[^A-Z0-9\u3400-\u9fff]", "", written.upper().partition(":")[0])
    if pair := _DOLLAR_PAIR.fullmatch(word):
        return pair[1], "USDT"
    if word.endswith("BTC") and len(word) > 5 and (written.isupper() or _is_listed(word[:-3].lower())):
        return word[:-3], "BTC"
    return word, "USDT"


def coin_of(symbol: str) -> str:
    """The coin behind a symbol, whatever it is quoted in and however it is bundled."""
    base = symbol.removesuffix("BTC") if len(symbol) > 4 and symbol.endswith("BTC") else split_pair(symbol)[0]
    return _BUNDLE.sub("", base)


def join_han_tickers(tokens: list[Token]) -> list[Token]:
    """Chinese has no spaces or capitals, so a ticker is a run of characters with a pair suffix or a tag."""
    if not any(token.is_han for token in tokens):
        return tokens
    has_levels = has(tokens, *LABELS)
    kept: list[Token] = []
    index = 0
    while index < len(tokens):
        end = index + 1
        if tokens[index].is_han and tokens[index].role not in (*TRADE_WORDS, Role.NAME):
            while at(tokens, end).is_han and not tokens[end].gap and tokens[end].role not in TRADE_WORDS:
                end += 1
        run, after = tokens[index:end], at(tokens, end)
        name, roles = "".join(token.text for token in run).replace(" ", ""), {token.role for token in run}
        quote = at(tokens, end + 1) if after.text in ("/", "-", "_") else after
        is_pair = quote.text.upper() == "USDT" and not (quote is after and after.gap)
        tag = "" if run[0].gap else at(tokens, index - 1).text
        is_name = run[0].is_han and 2 <= len(name) <= 8 and Role.WORD in roles and Role.COIN not in roles
        is_called = has_levels or has(tokens[end : end + 2], *TRADE_WORDS)
        is_tagged = tag == "$" or (tag == "#" and (is_called or is_pair))
        if is_name and (is_tagged or (is_pair and (is_called or quote is not after))):
            sign = Sign.PAIR if is_pair else Sign.CAPITALS
            run = [Token(name, Role.COIN, run[0].gap, name + "USDT", sign)]
            end += is_pair * (1 + (quote is not after))
        kept += run
        index = end
    return kept


def find_coins(tokens: list[Token], sought: str) -> list[Token]:
    """Marks the coins, and drops the tags and quote currencies that belong to them."""
    kept: list[Token] = []
    index = 0
    while index < len(tokens):
        token, length = tokens[index], 1
        after = at(tokens, index + 1)
        if _ends_in_digits(token, after) and _is_unheard_of(token):
            token.text += after.text
            tokens[index + 1], index = token, index + 1
        if token.sign is Sign.KNOWN or _TICKER.fullmatch(token.text.upper()):
            length += _read_written_signs(tokens, index)
        if token.text not in ("#", "$") or at(tokens, index + 1).role is Role.NUMBER:
            kept.append(token)
        index += length
    has_levels = has(kept, *LABELS)
    for index, token in enumerate(kept):
        if token.role not in _SETTLED:
            _read_surroundings(kept, index, sought)
        if has_levels and _is_unheard_of(token) and _stands_as_title(kept, index):
            _mark(token, Sign.NONE)
    for line in lines(kept) if sought else ():
        _read_list_of_names(line, sought.split())
    return kept


def _read_list_of_names(line: list[Token], sought: list[str]) -> None:
    """On a line of names alone, a ticker that is looked for needs no other sign."""
    others = [token for token in line if token.role not in (Role.COIN, Role.JOINER, Role.MARK, *ANY_SIDES)]
    if all(token.text.lower() in sought for token in others):
        for token in others:
            _mark(token, Sign.KNOWN)


def _ends_in_digits(word: Token, after: Token) -> bool:
    """As BANANAS31 does. After a ticker that is known, digits are a price."""
    is_glued = after.role is Role.NUMBER and not after.gap and after.text.isdigit() and len(after.text) <= 3
    return is_glued and word.text.isascii() and len(word.text) > 2 and not _is_listed(word.text.lower())


def _stands_as_title(tokens: list[Token], index: int) -> bool:
    """Where the coin of a call would stand, any word may be one."""
    before, after = at(tokens, index - 1), at(tokens, _neighbour(tokens, index, 1))
    if not _TICKER.fullmatch(tokens[index].text.upper()):
        return False
    if before.role is Role.BREAK:
        return after.role in (Role.LONG, Role.SHORT) or (index == 0 and after.role is Role.BREAK)
    return before.role in (Role.LONG, Role.SHORT) and after.role in (Role.BREAK, Role.NUMBER, *LABELS)


def _is_listed(word: str) -> bool:
    return word in coin_list("known") or word in coin_list("wordlike")


def _is_unheard_of(token: Token) -> bool:
    return token.role is Role.WORD and token.text.lower() not in coin_list("common")


def _mark(token: Token, sign: Sign, symbol: str = "") -> None:
    symbol = symbol or token.symbol or token.text.upper() + "USDT"
    token.role, token.sign, token.symbol = Role.COIN, sign, re.sub("^XBT(?=USDT)", "BTC", symbol)


def _read_written_signs(tokens: list[Token], index: int) -> int:
    """Reads a pair suffix, a tag or a known ticker. Returns how many further tokens the suffix takes."""
    token, before = tokens[index], at(tokens, index - 1)
    word = token.text.lower()
    base, quote = (coin_of(token.symbol), "USDT") if token.symbol else split_pair(token.text)
    foreign = coin_list("foreign")
    written_quote, extra = _quote_after(tokens, index)
    in_usdt = word.endswith("usdt") or written_quote == "USDT"
    if not in_usdt and word != "usd" and (word in foreign or {word[:3], word[3:]} <= foreign):
        token.role = Role.FOREIGN if token.role is Role.WORD else token.role
    elif word.upper() in _DOLLARS or token.role in _NOT_WORDS:
        return 0
    elif written_quote:
        _mark(token, Sign.PAIR, token.symbol or base + "USDT")
        if written_quote == "BTC":
            token.symbol = base + "BTC"
        return extra + _contract_suffix(tokens, index + extra + 1)
    elif token.role is Role.WORD and base != word.upper():
        _mark(token, Sign.PAIR, base + quote)
        return _contract_suffix(tokens, index + 1)
    elif before.text in ("#", "$") and not token.gap and _takes_tag(tokens, index):
        sure = token.symbol or token.text.isupper() or before.text == "$" or _is_listed(word)
        _mark(token, Sign.TAGGED if sure else Sign.CAPITALS)
    elif token.role is Role.WORD and (word in coin_list("known") or _BUNDLE.match(base)):
        _mark(token, Sign.KNOWN)
    return 0


def _takes_tag(tokens: list[Token], index: int) -> bool:
    token, tag = tokens[index], tokens[index - 1]
    if tag.text == "$" and at(tokens, index - 2).role is Role.NUMBER and not tag.gap:
        return False
    if token.role is Role.ASIDE and at(tokens, index + 1).role is Role.NUMBER:
        return False
    if token.symbol or _is_listed(token.text.lower()):
        return True
    return _is_unheard_of(token) or (tag.text == "$" and token.role not in (*TRADE_WORDS, *LABELS))


def _quote_after(tokens: list[Token], index: int) -> tuple[str, int]:
    token, after = tokens[index], at(tokens, index + 1)
    named = bool(token.symbol) or _is_listed(token.text.lower())
    if after.text in ("/", "-", "_"):
        quote = at(tokens, index + 2).text.upper()
        possible = named or _is_unheard_of(token) or (after.text == "/" and token.text.isupper())
        if possible and token.role not in (*ANY_SIDES, *LABELS):
            if quote in _DOLLARS or quote == "USDTPERP":
                return quote.removesuffix("PERP") or "PERP", 2
            if quote == "BTC" and after.text == "/":
                return quote, 2
    elif after.text.upper() in _DOLLARS:
        joined = after.gap in ("-", "_") and (named or _is_unheard_of(token))
        spaced = after.gap == " " and (token.text.isupper() or token.text.lower() in coin_list("known"))
        if joined or (spaced and (_is_unheard_of(token) or (named and token.role is Role.WORD))):
            return after.text.upper(), 1
    return "", 0


def _contract_suffix(tokens: list[Token], index: int) -> int:
    written = (at(tokens, index).text + at(tokens, index + 1).text).upper()
    return 2 if written in (".P", ".PS", ":USDT") and not at(tokens, index + 1).gap else 0


def _neighbour(tokens: list[Token], index: int, step: int) -> int:
    """The next place on the line that holds more than a colon, a dash or a bracket."""
    for _ in range(3):
        index += step
        if at(tokens, index).text not in (":", "-", "/", "(", "|", "="):
            break
    return index


def _read_surroundings(tokens: list[Token], index: int, sought: str) -> None:
    """A bare word is a ticker by its capitals or by the company it keeps."""
    token = tokens[index]
    word = token.text.lower()
    listed = word in sought.split() or word in coin_list("wordlike")
    if not (listed or _is_unheard_of(token)) or not _TICKER.fullmatch(token.text.upper()):
        return
    before, after = at(tokens, _neighbour(tokens, index, -1)), at(tokens, _neighbour(tokens, index, 1))
    if token.role is Role.WORD and before.role is Role.NAME and at(tokens, index - 1).text in (":", "-"):
        _mark(token, Sign.TAGGED)
    elif token.role is not Role.WORD or (word in coin_list("common") and len(word) != 2):
        if _is_trade_word_ticker(tokens, index):
            _mark(token, Sign.KNOWN)
    elif token.text.isupper() and not (_is_shouted(before) or _is_shouted(after)):
        _mark(token, Sign.KNOWN if listed else Sign.CAPITALS)
    elif listed and _stands_by_trade_word(tokens, index):
        _mark(token, Sign.KNOWN)


def _is_shouted(token: Token) -> bool:
    """An everyday word in capitals, beside which capitals mean nothing."""
    word = token.text.lower()
    everyday = word in word_set("grammar") or (token.role is Role.WORD and not _is_listed(word))
    return token.text.isupper() and everyday


def _stands_by_trade_word(tokens: list[Token], index: int) -> bool:
    left = _neighbour(tokens, index, -1)
    before, after = at(tokens, left), at(tokens, _neighbour(tokens, index, 1))
    if before.role is Role.COIN or (at(tokens, index + 1).text == "/" and tokens[index].text.islower()):
        return False
    if after.role in (*ANY_SIDES, Role.HOLDING) or (before.role is Role.BREAK and after.role in LABELS):
        return True
    if before.role in (Role.LINK, Role.PART) and at(tokens, left - 1).role in (*TRADE_WORDS, Role.HOLDING):
        return True
    if before.role is Role.JOINER and at(tokens, left - 1).role is Role.COIN:
        return ends_sentence(after)
    runs_on = after.role in (Role.WORD, Role.PROSE, Role.ASIDE, Role.COIN)
    return before.role in TRADE_WORDS and not runs_on and after.text.lower() not in word_set("grammar")


def _is_trade_word_ticker(tokens: list[Token], index: int) -> bool:
    """NEAR, ONE, MOVE and NOT have a job in calls too, so they take more than other tickers do."""
    token = tokens[index]
    left, right = _neighbour(tokens, index, -1), _neighbour(tokens, index, 1)
    before, after = at(tokens, left), at(tokens, right)
    if any(at(tokens, near).role is Role.COIN for near in (left - 1, left, right, right + 1)):
        return False
    is_priced = after.role is Role.NUMBER or after.text == "$"
    if token.text.lower() in word_set("preposition"):
        if token.text.isupper() and not (_is_shouted(before) or _is_shouted(after)):
            return not (is_priced and before.role in LABELS)
        return not is_priced and _stands_by_trade_word(tokens, index)
    if not token.text.isupper() or token.text.lower() in word_set("grammar"):
        return before.role is Role.LINK and ends_sentence(after) and _stands_by_trade_word(tokens, index)
    if before.role is Role.BREAK:
        return after.role in (Role.LONG, Role.SHORT, Role.BREAK)
    return before.role in TRADE_WORDS and (ends_sentence(after) or is_priced or after.role in LABELS)
