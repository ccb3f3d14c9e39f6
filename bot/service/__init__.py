"""The one service behind every front end. Start reading at `desk.py`."""
