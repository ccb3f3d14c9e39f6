"""The further tools of an agent that reads no channel, and so never sees a stranger's text."""

from typing import Annotated, Any, Literal

from pydantic import Field

from engine.errors import Refusal
from sessions.agents.learnings import MAX_LESSON_CHARS, MAX_LESSONS
from sessions.toolbox.specs import NOTE_PROPERTY, SYMBOL_PROPERTY, Arguments, Note, Symbol, ToolSpec


class RoutineArguments(Arguments):
    name: Annotated[str, Field(max_length=80)]
    args: dict[str, Any] = Field(default_factory=dict)


class CreateArguments(Arguments):
    type: Literal["position", "grid"]
    symbol: Symbol
    note: Note
    position: Literal["long", "short"] | None = None

    def model_post_init(self, context: Any) -> None:
        if (self.type, self.position) == ("position", None):
            raise Refusal("Missing argument 'position': a position is long or short")
        if (self.type, self.position) == ("grid", "short"):
            raise Refusal("Invalid argument 'position': a grid buys and then sells, so it cannot be short")


class StopArguments(Arguments):
    id: Annotated[str, Field(max_length=40)]
    note: Note


class LearningArguments(Arguments):
    text: Annotated[str, Field(max_length=MAX_LESSON_CHARS, pattern=r"\S")]


MARKET_TOOLS = (
    ToolSpec(
        "run_routine",
        "Runs one of the routines that the status lists, and returns its figures. It trades nothing.",
        RoutineArguments,
        {
            "name": {"type": "string"},
            "args": {"type": "object", "description": 'Its parameters, such as {"symbol": "BTCUSDT"}.'},
        },
    ),
    ToolSpec(
        "create_executor",
        "Starts a managed trade. A position is what open_position makes. A grid buys dips and sells rises "
        "across a range around the current price. The owner sets budget, range, levels and stop.",
        CreateArguments,
        {
            "type": {"type": "string", "enum": ["position", "grid"]},
            "symbol": SYMBOL_PROPERTY,
            "note": NOTE_PROPERTY,
            "position": {
                "type": "string",
                "enum": ["long", "short"],
                "description": "Needed for a position.",
            },
        },
    ),
    ToolSpec(
        "stop_executor",
        "Ends an executor early: cancels its orders and closes what it holds at market.",
        StopArguments,
        {"id": {"type": "string", "description": "As in the status."}, "note": NOTE_PROPERTY},
    ),
    ToolSpec(
        "save_learning",
        f"Keeps one short lesson for later ticks and sessions. The newest {MAX_LESSONS} are kept.",
        LearningArguments,
        {"text": {"type": "string", "description": f"Up to {MAX_LESSON_CHARS} characters."}},
    ),
)
