"""snapshot_K.json: one tick, whole."""

from typing import Any

from engine.files import write_atomically
from engine.storage import to_json
from sessions.ticks.log import Tick
from sessions.workspace import Workspace

KEPT = 100


def snapshot(workspace: Workspace, tick: Tick) -> dict[str, Any]:
    dump = None if tick.dump_id is None else workspace.dumps.get(tick.dump_id)
    calls = workspace.ticks.calls(tick.id)
    return {
        "tick": tick.number,
        "timestamp": tick.started_at,
        "origin": tick.origin,
        "system_prompt": tick.system_prompt and workspace.db.blob(tick.system_prompt).decode(),
        "prompt": dump.document.text if dump else None,
        "dump": dump.name if dump else None,
        "agent_response": {
            "text": tick.text or None,
            "decision": tick.decision,
            "reasoning": tick.reasoning or None,
        },
        "tool_calls": [{"tool": call.tool, "args": call.args, "result": call.result} for call in calls],
        **{name: tick.facts.get(name) for name in ("portfolio", "market_data", "executors", "risk_state")},
        "usage": workspace.model_calls.usage(tick.id),
        "error": tick.error,
    }


def write_snapshot(workspace: Workspace, tick: Tick) -> None:
    if workspace.home is None:
        return
    folder = workspace.home.session(tick.agent, tick.session) / "snapshots"
    # One key a line: it stays readable, and indenting would take the slow encoder.
    lines = ",\n".join(f' "{key}": {to_json(value)}' for key, value in snapshot(workspace, tick).items())
    write_atomically(folder / f"snapshot_{tick.number}.json", f"{{\n{lines}\n}}\n")
    (folder / f"snapshot_{tick.number - KEPT}.json").unlink(missing_ok=True)
