import json

import pytest

from sessions.models.transcript import Passage, passages

THOUGHT, REPLY = "Is it late?", "I will b"
CUT_OFF = {
    "messages": {
        "content": [
            {"type": "thinking", "thinking": THOUGHT, "signature": "x"},
            {"type": "text", "text": REPLY},
            {"type": "tool_use", "name": "open_position", "input": '{"sym'},
        ]
    },
    "chat completions": {
        "choices": [
            {
                "message": {
                    "content": REPLY,
                    "reasoning_content": THOUGHT,
                    "tool_calls": [{"function": {"name": "open_position", "arguments": '{"sym'}}],
                }
            }
        ]
    },
    "responses": {
        "reasoning": {"effort": "low"},
        "text": {"format": {"type": "text"}},
        "output": [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]},
            {"type": "message", "content": [{"type": "output_text", "text": REPLY}]},
            {"type": "function_call", "name": "open_position", "arguments": '{"sym'},
        ],
    },
}


@pytest.mark.parametrize("form", CUT_OFF)
def test_a_cut_off_reply_is_read_in_each_providers_form(form):
    assert passages(json.dumps(CUT_OFF[form]).encode()) == [
        Passage("thinking", THOUGHT),
        Passage("text", REPLY),
        Passage("request", 'open_position {"sym'),
    ]


def test_what_is_no_reply_stays_text_that_can_be_stored():
    assert passages(b"<html>\xff") == [Passage("text", "<html>\ufffd")]
    assert passages(rb'{"content": "half \ud83d"}') == [Passage("text", "half ?")]
    assert passages(b"") == passages(b"{}") == []
