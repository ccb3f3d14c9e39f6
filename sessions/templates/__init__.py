"""Starting points for a new agent. A template with no strategy of its own gets the channel follower's."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from engine.errors import UserError
from engine.exchanges import DEFAULT_EXCHANGE
from engine.exchanges.registry import EXCHANGES
from engine.files import write_atomically
from engine.home import Home
from engine.symbols import QUOTE
from sessions.agents.config import Defaults
from sessions.agents.edits import as_written, with_setting, with_strategy
from sessions.agents.file import check_name, parse_agent
from sessions.prompts import bundled

ARCHIVED_FILE = "agent.archived.md"


def template_names() -> list[str]:
    return sorted(
        entry.name.removesuffix(".md") for entry in files(__name__).iterdir() if entry.name.endswith(".md")
    )


def template_text(template: str) -> str:
    return files(__name__).joinpath(f"{template}.md").read_text(encoding="utf-8")


def create_agent(
    home: Home,
    defaults: Defaults,
    name: str,
    template: str = "channel_follower",
    *,
    channels: Sequence[str] | None = None,
    decider: str | None = None,
    exchange: str = DEFAULT_EXCHANGE,
    settings: Mapping[str, str] | None = None,
) -> Path:
    path, template = free_path(home, name), template.lower().replace("-", "_").replace(" ", "_")
    if template not in template_names():
        raise UserError(
            f"There is no template {template[:40]!r}. Choose from: {', '.join(template_names())}."
        )
    text = template_text(template)
    draft = parse_agent(text, name, defaults)
    if not draft.strategy:
        text = with_strategy(text, bundled("channel_follower"))
    if channels:
        text = with_setting(text, "channels", ", ".join(channels))
    elif draft.config.channels is None:
        # With no channel it would trade on its own judgement, which a follower must never do.
        text = with_setting(text, "require_source", "true")
    for key, typed in (settings or {}).items():
        text = with_setting(text, key, typed)
    if decider:
        text = with_setting(text, "decider", decider)
    if exchange != DEFAULT_EXCHANGE:
        text = with_setting(
            text.replace(f"# {QUOTE}", f"# {EXCHANGES[exchange].quote}"), "exchange", exchange
        )
    return _write(path, text, name, defaults)


def create_from_settings(
    home: Home, defaults: Defaults, name: str, settings: Mapping[str, object], strategy: str = ""
) -> Path:
    """`settings` are keys of agent.md, with their values as JSON has them."""
    lines = (f"{key}: {as_written(value)}\n" for key, value in settings.items())
    text = with_strategy(f"---\n{''.join(lines)}---\n", strategy or bundled("channel_follower"))
    return _write(free_path(home, name), text, name, defaults)


def free_path(home: Home, name: str) -> Path:
    path = home.agent_file(check_name(name))
    if path.exists():
        raise UserError(f"{path} exists already. Choose another name.")
    if path.with_name(ARCHIVED_FILE).exists():
        raise UserError(f"{name} is in the archive. Restore it, or choose another name.")
    return path


def _write(path: Path, text: str, name: str, defaults: Defaults) -> Path:
    parse_agent(text, name, defaults)
    write_atomically(path, text)
    (path.parent / "routines").mkdir(exist_ok=True)
    return path
