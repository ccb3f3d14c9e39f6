"""What each kind of event vouches for, as SQL over the event `e` and the row `r` that it describes."""

from dataclasses import dataclass

from engine.views.dumps import DRAFT
from sessions.ticks.log import OPPOSITE_CALL


@dataclass(frozen=True, slots=True)
class Check:
    kinds: tuple[str, ...]
    subject: str  # names the thing, from the event
    table: str
    match: str
    altered: str

    @property
    def sql(self) -> str:
        fault = f"WHEN r.id IS NULL THEN 'is missing' WHEN {self.altered} THEN 'was altered'"
        return _first_fault(self.kinds, self.subject, fault, f"LEFT JOIN {self.table} r ON {self.match}")


def _first_fault(kinds: tuple[str, ...], subject: str, cases: str, join: str = "") -> str:
    """Takes the number of the event to stop before."""
    return (
        f"SELECT e.seq, {subject} || ' ' || CASE {cases} END AS fault FROM events e {join} "
        f"WHERE e.seq < ? AND {_of_kind(kinds)} AND fault NOT NULL ORDER BY e.seq LIMIT 1"
    )


def _of_kind(kinds: tuple[str, ...]) -> str:
    return f"e.kind IN ({', '.join(map(repr, kinds))})"


def _logged(path: str) -> str:
    return f"logged(e.data, '{path}')"


def _named(what: str, path: str) -> str:
    return f"'{what} ' || {_logged(path)}"


def _same(*columns: str, under: str = "", **renamed: str) -> str:
    paths = {column: under + column for column in columns} | renamed
    return " AND ".join(f"r.{column} IS {_logged(path)}" for column, path in paths.items())


def _differs(*columns: str, under: str = "", **renamed: str) -> str:
    return f"NOT ({_same(*columns, under=under, **renamed)})"


def _other_hash(content: str, path: str = "sha256") -> str:
    return f"sha256(CAST({content} AS BLOB)) IS NOT {_logged(path)}"


def _of_trade(part: str, altered: str, kinds: tuple[str, ...] = ("trade_queued",)) -> Check:
    return Check(kinds, _named(f"{part} of trade", "trade_id"), "executors", _same(id="trade_id"), altered)


def _unknown(what: str, table: str, key: str, kinds: tuple[str, ...], *paths: str, where: str = "1") -> str:
    # One NULL among them would make NOT IN unknown, and so hide the row.
    values = ", ".join(f"coalesce({_logged(path)}, x'')" for path in paths)
    known = f"SELECT {values} FROM events e WHERE {_of_kind(kinds)}"
    return f"SELECT {what} FROM {table} WHERE {where} AND ({key}) NOT IN ({known}) LIMIT 1"


# Only a later renaming in the chain accounts for a row under another name.
_OTHER_AGENT = (
    "(r.agent IS NOT e.agent AND NOT EXISTS (SELECT 1 FROM events n, json_each(logged(n.data, 'former')) was "
    "WHERE n.agent = r.agent AND n.kind = 'agent_renamed' AND n.seq > e.seq AND was.value = e.agent))"
)
_TICKS = ("tick", "tick_failed")
_RULES = ("directive", "rule_added")
_POST = f"{_named('Version', 'version')} || {_named(' of post', 'post_id')} || {_named(' in', 'channel_id')}"
_CLOSINGS = ("close_queued", "exit_due")
_CALL = ("tick_id", "tool", "args", "result")
_LAST_ARRIVAL = (
    "SELECT logged(data, 'version_id') FROM events WHERE agent IS NULL AND kind = 'post' AND seq < e.seq "
    "ORDER BY seq DESC LIMIT 1"
)
# The gate takes a post as it reads at that moment.
_SOURCE_THEN = (
    "SELECT id FROM post_versions WHERE channel_id = logged(r.source, 'channel_id') "
    f"AND number = logged(r.source, 'post_id') AND +id <= ({_LAST_ARRIVAL}) ORDER BY version DESC LIMIT 1"
)
_ROWS = (
    Check(
        ("dump",),
        _named("The stored text of dump", "name"),
        "dumps",
        _same(id="dump_id"),
        f"{_differs('name', 'tick_id')} OR {_OTHER_AGENT} OR {_other_hash('r.text')} "
        f"OR image_names(r.images) IS NOT {_logged('images')}",
    ),
    Check(
        ("image",),
        _named("The stored copy of image", "name"),
        "blobs",
        _same(id="blob"),
        "sha256(content) != id",
    ),
    Check(
        ("model_reply",),
        _named("The reply to model call", "call_id"),
        "model_calls",
        _same(id="call_id"),
        f"{_differs('status', 'usage', 'cost')} OR {_other_hash('r.response')} "
        "OR r.charge != coalesce(r.cost, r.charge)",
    ),
    Check(
        ("model_request",),
        _named("The request of model call", "call_id"),
        "model_calls",
        _same(id="call_id"),
        f"{_differs('model', 'tick_id')} OR {_OTHER_AGENT} "
        f"OR request_sha256(r.request) IS NOT {_logged('sha256')}",
    ),
    Check(
        ("post",),
        _POST,
        "post_versions",
        _same(id="version_id"),
        f"{_differs('channel_id', 'version', 'change', 'images', number='post_id')} "
        f"OR {_other_hash('r.text', 'text_sha256')}",
    ),
    _of_trade(
        "The note or subject",
        _differs("note", "type", "mode", "market", "symbol", "side", under="trade.") + f" OR {_OTHER_AGENT}",
    ),
    _of_trade(
        "The source",
        f"logged(r.source, 'channel') IS NOT {_logged('trade.source.channel')} "
        f"OR logged(r.source, 'post_id') IS NOT {_logged('trade.source.post_id')} "
        f"OR coalesce(logged(r.source, 'flagged'), 0) IS NOT {_logged('trade.flagged')} "
        f"OR logged(r.source, 'version_id') IS NOT ({_SOURCE_THEN})",
    ),
    _of_trade(
        "The closing note", f"{_logged('close_note')} NOT NULL AND {_differs('close_note')}", _CLOSINGS
    ),
    Check(
        ("order",),
        f"{_named('Order', 'order.id')} || {_named(' of trade', 'trade_id')}",
        "orders",
        _same(id="order.id"),
        _differs("side", "role", under="order.", executor_id="trade_id"),
    ),
    Check(
        ("fill",),
        f"{_named('The fill', 'fill.id')} || {_named(' of trade', 'trade_id')}",
        "fills",
        _same("order_id", id="fill.id"),
        f"{_differs('price', 'quantity', 'fee', 'base_fee', under='fill.')} "
        f"OR julianday(r.at) IS NOT julianday({_logged('fill.at')})",
    ),
    Check(
        ("funding",),
        _named("A funding payment of trade", "trade_id"),
        "funding",
        _same(executor_id="trade_id", id="payment_id"),
        _differs("amount"),
    ),
    Check(
        ("tick_input",),
        f"{_named('The input of the tick with id', 'tick_id')} || ' of ' || e.agent",
        "ticks",
        _same(id="tick_id"),
        f"{_differs('dump_id', 'system_prompt')} OR {_other_hash('r.facts')}",
    ),
    Check(
        _TICKS,
        f"{_named('Tick', 'tick')} || {_named(' of session', 'session')} || ' of ' || e.agent",
        "ticks",
        _same(id="tick_id"),
        _differs("decision", "text", "reasoning", "error", "origin", "session", number="tick"),
    ),
    Check(
        _RULES, _named("Directive", "directive_id"), "directives", _same(id="directive_id"), _differs("text")
    ),
)

_NAME = _logged("name")
# A deleted image is written and recorded again when a status needs it, and then the newer record holds.
LATEST_IMAGES = f"SELECT max(e.seq) FROM events e WHERE e.agent IS NULL AND e.kind = 'image' GROUP BY {_NAME}"
# An image is recorded just before it is written, so it is due only once a dump shows it.
_SHOWN_IMAGES = f"SELECT value FROM events e, json_each({_logged('images')}) WHERE e.kind = 'dump'"
_SOUND = f"WHEN {_logged('sha256')} THEN NULL"

FIRST_FAULTS = (
    _first_fault(
        ("dump",),
        f"'The dump file dump/mcp/' || {_NAME}",
        f"file_sha256('mcp', {_NAME}, {_NAME}) {_SOUND} "
        # A kill can fall between a dump's record and the naming of its file.
        f"WHEN 'none' THEN CASE file_sha256('mcp', '{DRAFT}', {_NAME}) {_SOUND} ELSE 'is missing' END "
        "ELSE 'was altered'",
    ),
    _first_fault(
        ("image",),
        f"'The image file dump/images/' || {_NAME}",
        f"WHEN e.seq IN ({LATEST_IMAGES}) THEN CASE file_sha256('images', {_NAME}, e.at) {_SOUND} "
        f"WHEN 'none' THEN iif({_NAME} IN ({_SHOWN_IMAGES}), 'is missing', NULL) ELSE 'was altered' END",
    ),
    *(check.sql for check in _ROWS),
    _first_fault(
        ("post",),
        f"'An image of ' || lower({_POST})",
        "WHEN r.id IS NULL THEN 'is missing' WHEN sha256(r.content) != r.id THEN 'was altered'",
        f"CROSS JOIN json_each({_logged('images')}) image LEFT JOIN blobs r ON r.id = image.value",
    ),
    _first_fault(
        ("tool_call",),
        f"{_named('A call of', 'tool')} || ' by ' || e.agent",
        "WHEN NOT EXISTS (SELECT 1 FROM tool_calls r "
        f"WHERE {_same(*_CALL, 'ok')} AND +{_same('trade_id')}) THEN 'was altered or is missing'",
    ),
    _first_fault(
        ("tool_call",),
        _named("The tick of trade", "trade_id"),
        f"WHEN {_logged('tool')} IN ('open_position', 'create_executor') AND {_differs('tick_id')} "
        f"AND {_logged('result')} NOT LIKE '{OPPOSITE_CALL}%' THEN 'was altered'",
        f"CROSS JOIN executors r ON {_same(id='trade_id')}",
    ),
    _first_fault(
        ("tick_input",),
        _named("The prompt of the tick with id", "tick_id"),
        f"WHEN r.id IS NULL AND {_logged('system_prompt')} NOT NULL THEN 'is missing'",
        f"LEFT JOIN blobs r ON {_same(id='system_prompt')}",
    ),
)

# Each names a row that no event vouches for.
UNKNOWN_ROWS = (
    _unknown("'The stored dump ' || name", "dumps", "id", ("dump",), "dump_id"),
    _unknown("'Model call ' || id", "model_calls", "id", ("model_request",), "call_id"),
    _unknown(
        "'The reply to model call ' || id",
        *("model_calls", "id", ("model_reply",), "call_id"),
        where="response NOT NULL",
    ),
    _unknown("'A version of post ' || number", "post_versions", "id", ("post",), "version_id"),
    _unknown("'Trade ' || id", "executors", "id", ("trade_queued",), "trade_id"),
    _unknown("'Order ' || id", "orders", "id", ("order",), "order.id"),
    _unknown("'A fill of order ' || order_id", "fills", "order_id, id", ("fill",), "order_id", "fill.id"),
    _unknown(
        "'A funding payment of trade ' || executor_id",
        *("funding", "executor_id, id", ("funding",), "trade_id", "payment_id"),
    ),
    _unknown("'Directive ' || id", "directives", "id", _RULES, "directive_id"),
    _unknown("'Tool call ' || id", "tool_calls", ", ".join(_CALL), ("tool_call",), *_CALL),
    _unknown(
        "'The closing note of trade ' || id",
        *("executors", "id, close_note", _CLOSINGS, "trade_id", "close_note"),
        where="close_note NOT NULL",
    ),
    _unknown(
        "'Tick ' || number || ' of session ' || session || ' of ' || agent",
        *("ticks", "id", _TICKS, "tick_id"),
        where="state != 'running'",
    ),
)
ALTERED_BLOB = "SELECT id FROM blobs WHERE sha256(content) != id LIMIT 1"

# The names that may stand in each folder of `dump`.
KNOWN_FILES = {
    "mcp": "SELECT name FROM dumps",
    "images": f"SELECT {_NAME} FROM events e WHERE e.agent IS NULL AND e.kind = 'image'",
}
