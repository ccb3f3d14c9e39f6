"""What the parent of every forked desk does once."""

import gc
import importlib

from aiogram.methods import Response
from aiogram.types import Message, Update

for name in ("bot.app", "bot.cli", "bot.telegram.app", "bot.web.viewer", "sessions.models.claude"):
    importlib.import_module(name)
for model in (Update, Message, Response[Message]):
    model.model_rebuild()
gc.freeze()
