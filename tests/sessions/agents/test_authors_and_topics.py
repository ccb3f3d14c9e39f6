import pytest

from sessions.agents.config import Defaults
from sessions.agents.file import read_agent
from sessions.agents.loosening import loosened_keys


@pytest.fixture
def agent(tmp_path):
    def read(settings, strategy=""):
        (tmp_path / "agent.md").write_text(f"---\n{settings}\n---\n{strategy}", encoding="utf-8")
        return read_agent(tmp_path / "agent.md", "alpha", Defaults())

    return read


@pytest.mark.parametrize(
    ("written", "authors"),
    [
        ("[@Boss, 123456, Admins]", ("@boss", "123456", "admins")),
        ("@boss @eve", ("@boss", "@eve")),
        ("[user77, channel5, Bea Smith]", ("77", "-1000000000005", "Bea Smith")),
        ("[]", ("admins",)),
        ("none", ("admins",)),
    ],
)
def test_authors_are_read_as_an_owner_writes_them(agent, written, authors):
    assert agent(f"authors: {written}", "Authors: they come and go.").voices.authors == authors


def test_a_topics_link_follows_that_topic_of_its_chat(agent):
    links = "t.me/Club/12, https://t.me/club/14/99, t.me/club/80?thread=16, "
    links += "t.me/c/5/7, t.me/s/calls/4, t.me/all/3, @all"
    assert agent(f"channels: {links}").voices.topics == {
        "@club": (12, 14, 16),
        "-1000000000005": (7,),
        "@calls": None,
        "@all": None,
    }


@pytest.mark.parametrize(
    ("narrow", "wide", "key"),
    [
        ("channels: t.me/club/12", "channels: @club", "channels"),
        ("channels: t.me/club/12", "channels: t.me/club/12, t.me/club/14", "channels"),
        ("authors: none", "authors: admins, @eve", "authors"),
    ],
)
def test_to_hear_more_of_a_group_is_to_risk_more(agent, narrow, wide, key):
    assert (loosened_keys(agent(narrow), agent(wide)), loosened_keys(agent(wide), agent(narrow))) == (
        [key],
        [],
    )
