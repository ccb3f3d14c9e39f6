"""The tools as a model or an MCP client is offered them, and the one validator of their arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from engine.errors import Refusal

MAX_NOTE_CHARS = 4000

Symbol = Annotated[str, Field(min_length=1, max_length=40)]
Note = Annotated[str, Field(max_length=MAX_NOTE_CHARS, pattern=r"\S")]
PostId = int | Annotated[str, Field(max_length=80)]
Price = Annotated[Decimal, Field(gt=0, lt=10**12, allow_inf_nan=False, strict=False)]
Prices = Annotated[list[Price], Field(max_length=20)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class OpenArguments(Arguments):
    symbol: Symbol
    position: Literal["long", "short"]
    note: Note
    post_id: PostId | None = None


class PostedOpenArguments(OpenArguments):
    entries: Prices | None = None
    stop: Price | None = None
    targets: Prices | None = None


class UpdateArguments(Arguments):
    symbol: Symbol
    note: Note
    post_id: PostId
    stop: Price | Literal["entry"] | None = None
    targets: Prices | None = None
    close_percent: Annotated[Price, Field(le=100)] | None = None
    cancel_entries: bool | None = None


class CloseArguments(Arguments):
    symbol: Symbol
    note: Note
    post_id: PostId | None = None
    only_unfilled: bool | None = None


@dataclass(frozen=True, slots=True)
class ToolSpec:
    name: str
    description: str
    arguments: type[Arguments]
    # Written by hand, since the Messages API refuses most of what a generated schema holds.
    properties: dict[str, Any]

    @property
    def input_schema(self) -> dict[str, Any]:
        required = [name for name, field in self.arguments.model_fields.items() if field.is_required()]
        return {
            "type": "object",
            "properties": self.properties,
            "required": required,
            "additionalProperties": False,
        }

    def validate(self, args: object) -> Arguments:
        try:
            return self.arguments.model_validate(args)
        except ValidationError as error:
            problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
            name, kind = str(next(iter(problems[0]["loc"]), "arguments"))[:40], problems[0]["type"]
            takes = f"{self.name} takes {', '.join(self.properties) or 'no arguments'}"
            if kind == "extra_forbidden":
                raise Refusal(
                    f"Unknown argument {name!r}: {takes}. The engine owns size and levels"
                ) from error
            if kind in ("missing", "string_pattern_mismatch"):
                raise Refusal(f"Missing argument {name!r}: {takes}") from error
            raise Refusal(f"Invalid argument {name!r}: {problems[0]['msg']}") from error


def find_tool(specs: Sequence[ToolSpec], name: str) -> ToolSpec:
    for spec in specs:
        if spec.name == name:
            return spec
    raise Refusal(f"Unknown tool: the tools are {', '.join(spec.name for spec in specs)}")


SYMBOL_PROPERTY = {"type": "string", "description": "As in the status, such as BTCUSDT."}
NOTE_PROPERTY = {
    "type": "string",
    "description": "Why, for the owner: the post's number and its key words, and any doubt that you have. "
    f"Up to {MAX_NOTE_CHARS} characters. It is stored for good.",
}

GET_STATUS = ToolSpec(
    "get_status",
    "Prices, positions with their notes, risk state, recent commands and trades, the journal, "
    "and each channel's last 15 posts with their images.",
    Arguments,
    {},
)
OPEN_POSITION = ToolSpec(
    "open_position",
    "Opens a position. The engine sets its size, stop, target and time limit, and may refuse.",
    OpenArguments,
    {
        "symbol": SYMBOL_PROPERTY,
        "position": {"type": "string", "enum": ["long", "short"]},
        "note": NOTE_PROPERTY,
        "post_id": {
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "description": "The number of the post that makes the call, or channel/number.",
        },
    },
)
CLOSE_POSITION = ToolSpec(
    "close_position",
    "Closes the whole position in a symbol at market, or cancels its entry if that still waits.",
    CloseArguments,
    {
        "symbol": SYMBOL_PROPERTY,
        "note": NOTE_PROPERTY,
        "post_id": {
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "description": "The number of the post that says to close or cancel, or channel/number. "
            "Only the trade of the call that it belongs to is touched.",
        },
        "only_unfilled": {
            "type": "boolean",
            "description": "True for a cancel: an entry that waits is withdrawn, and nothing held is sold.",
        },
    },
)
CHANNEL_TOOLS = (GET_STATUS, OPEN_POSITION, CLOSE_POSITION)

_PRICES = {"type": "array", "items": {"type": "number"}}
OPEN_AS_POSTED = ToolSpec(
    "open_position",
    "Opens a position at the call's own prices. Give them as the post has them, and never one of your own: "
    "each is checked against the post. What you leave out, the desk reads from the post's text. "
    "The engine sets the size, and may refuse.",
    PostedOpenArguments,
    OPEN_POSITION.properties
    | {
        "entries": _PRICES | {"description": "Every posted entry price. A zone is its two edges."},
        "stop": {"type": "number", "description": "The posted stop."},
        "targets": _PRICES | {"description": "The posted targets."},
    },
)
UPDATE_POSITION = ToolSpec(
    "update_position",
    "Obeys a follow-up to a call that is being traded, or an edit to its levels. A post is obeyed once, "
    "so give all that it asks in one call. Each price must stand in the post. "
    "What would raise the loss at the stop waits for the owner.",
    UpdateArguments,
    {
        "symbol": SYMBOL_PROPERTY,
        "note": NOTE_PROPERTY,
        "post_id": {
            "anyOf": [{"type": "integer"}, {"type": "string"}],
            "description": "The number of the follow-up, or of the edited call, or channel/number.",
        },
        "stop": {
            "anyOf": [{"type": "number"}, {"type": "string", "enum": ["entry"]}],
            "description": 'The new stop, or "entry" for breakeven.',
        },
        "targets": _PRICES | {"description": "The new targets, in the place of those not yet reached."},
        "close_percent": {"type": "number", "description": "The part of what is held to close. Half is 50."},
        "cancel_entries": {"type": "boolean", "description": "Withdraws the entries that still wait."},
    },
)
