import pytest

from engine.errors import UserError
from sessions.agents.learnings import Learnings


@pytest.fixture
def path(tmp_path):
    return tmp_path / "learnings.md"


@pytest.fixture
def learnings(db, path):
    return Learnings(db, "alpha", path)


def test_only_the_newest_twenty_are_kept_and_the_dropped_one_stays_in_the_log(learnings, db, path):
    for number in range(21):
        learnings.add(f"lesson {number}")
    assert Learnings(db, "alpha", path).all() == [f"lesson {number}" for number in range(1, 21)]
    assert "lesson 0" not in path.read_text()
    assert db.latest_events("alpha", "learnings_changed", 1)[0].data["removed"] == ["lesson 0"]


def test_a_lesson_saved_twice_is_kept_once(learnings):
    learnings.add("Wait for the close")
    learnings.add("Wait  for the\nclose")
    assert learnings.all() == ["Wait for the close"]


def test_markup_in_a_lesson_stays_text_and_reads_back_the_same(learnings, path):
    text = r"![x](http://example.com/a.png) <b> _a_ \* RSI > 70"
    learnings.add(text)
    assert learnings.all() == [text]
    assert "![x]" not in path.read_text()


@pytest.mark.parametrize(
    "written",
    [
        "- One\n- Two parts\n",
        "\ufeff# Mine\r\n\r\n* One\r\n\r\n* Two parts",
        "1. One\n2) Two\n   parts\n---\n",
        "One\n\nTwo parts\n-\n",
    ],
)
def test_a_file_edited_by_hand_reads_the_same(learnings, path, written):
    path.write_bytes(written.encode())
    assert learnings.all() == ["One", "Two parts"]


def test_editing_and_deleting_leave_the_rest_of_the_file_alone(learnings, path):
    path.write_text("# Mine\n\n* One\n* Two\n  parts\n\n## Later\n* Three\n")
    learnings.replace("Two parts", "Second")
    learnings.replace("One", None)
    assert path.read_text() == "# Mine\n\n- Second\n\n## Later\n* Three\n"
    with pytest.raises(UserError, match="no longer there"):
        learnings.replace("One", None)


def test_a_file_that_cannot_be_read_is_not_overwritten(learnings, path):
    path.write_bytes("- Урок".encode("utf-16"))
    with pytest.raises(UserError, match="UTF-8"):
        learnings.add("New")
    assert path.read_bytes() == "- Урок".encode("utf-16")
