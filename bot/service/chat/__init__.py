"""What a chat front end keeps across restarts: messages in and out, open questions and cursors."""
