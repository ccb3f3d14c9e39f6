"""What Claude Code inherits. Only what is named here passes, so a key that nobody listed is withheld."""

import os
import re

from sessions.models.servers import ANTHROPIC, is_model_key

_NEEDED = (
    r"PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+|XDG_\w+|PYTHONPATH|(DY)?LD_LIBRARY_PATH"
    r"|TERM(INFO\w*|_PROGRAM\w*)?|COLORTERM|NO_COLOR|TMUX(_PANE)?|EDITOR|VISUAL|BROWSER|(WAYLAND_)?DISPLAY"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(ASDF|MISE|NVM|VOLTA)_(\w*DIR|HOME)"
    # CLAUDE_CODE_SSE_PORT would attach an editor, which brings tools of its own.
    r"|ANTHROPIC_\w+|CLAUDE_(?!CODE_SSE_PORT)\w+|DISABLE_\w+|DO_NOT_TRACK|(API|MCP)_\w*TIMEOUT\w*|MAX_\w+_TOKENS"
)
_CLOUD_LOGINS = {
    "BEDROCK": r"AWS_\w+",
    "VERTEX": r"GOOGLE_(APPLICATION|CLOUD)_\w+|CLOUD_ML_REGION|VERTEX_\w+",
}


def claude_environment() -> dict[str, str]:
    clouds = [login for cloud, login in _CLOUD_LOGINS.items() if os.environ.get(f"CLAUDE_CODE_USE_{cloud}")]
    passes = re.compile("|".join([_NEEDED, *clouds]), re.IGNORECASE).fullmatch
    others = {name for name in os.environ if is_model_key(name) and name != ANTHROPIC.key_name}
    return {name: value for name, value in os.environ.items() if passes(name) and name not in others}
