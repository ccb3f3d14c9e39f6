from benchmarks.reader_accuracy import read_channel, score, score_follow_ups


def test_entries_in_the_labelled_posts_are_found_and_few_are_invented(real_data):
    total = score(real_data / "posts.jsonl")

    assert total.right >= 0.98 * total.found
    assert total.right >= 0.92 * total.labelled > 0


def test_a_channel_of_nothing_but_calls_is_read_with_every_level(real_data):
    readings = read_channel(real_data / "replay" / "crypto-yoda")

    assert [reading.kind for reading in readings] == ["entry"] * 414
    calls = [call for reading in readings for call in reading.calls]
    assert all(len(call.entry) == 2 and call.stop and len(call.targets) >= 5 for call in calls)


def test_channels_of_news_open_nothing(real_data):
    for name in ("public-channel-2024", "finance-channel-html-2025"):
        assert {reading.kind for reading in read_channel(real_data / "exports" / name)} <= {"noise", "update"}


def test_calls_and_follow_ups_in_the_labelled_sample_are_read_with_no_false_action(real_data):
    counts, _ = score_follow_ups(real_data / "follow_ups.jsonl")

    assert counts["all", "calls right"] >= 0.95 * counts["all", "calls"] > 0
    assert counts["all", "follow-ups right"] >= 0.8 * counts["all", "follow-ups"] > 0
    assert counts["all", "false"] == 0
