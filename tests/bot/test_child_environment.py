import os

from bot.child_environment import claude_environment
from bot.settings import Settings


def test_no_setting_but_its_own_and_no_key_that_nobody_listed_reaches_claude_code(monkeypatch):
    unlisted = ["OKX_API_PASSPHRASE", "bybit_api_key", "OPENAI_API_KEY", "MY_LLM", "AWS_SECRET_ACCESS_KEY"]
    for name in [*map(str.upper, Settings.model_fields), *unlisted, "CLAUDE_CODE_SSE_PORT", "https_proxy"]:
        monkeypatch.setenv(name, "hush")
    passed = claude_environment()
    own = {"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "https_proxy"}
    assert {name for name, value in passed.items() if value == "hush"} == own
    assert passed["PATH"] == os.environ["PATH"]


def test_a_clouds_login_passes_when_claude_code_is_set_to_use_that_cloud(monkeypatch):
    for name in ("CLAUDE_CODE_USE_BEDROCK", "AWS_PROFILE", "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.setenv(name, "1")
    passed = claude_environment()
    assert "AWS_PROFILE" in passed and "GOOGLE_APPLICATION_CREDENTIALS" not in passed
