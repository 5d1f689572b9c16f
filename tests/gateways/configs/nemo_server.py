"""`nemoguardrails server` on loopback, since that command has no host flag. Arguments: FOLDER PORT."""

import sys
from pathlib import Path

import uvicorn
from nemoguardrails.server import api

api.app.rails_config_path, api.app.disable_chat_ui = sys.argv[1], True
api.set_default_config_id(Path(sys.argv[1]).name)
uvicorn.run(api.app, host="127.0.0.1", port=int(sys.argv[2]), log_level="info")
