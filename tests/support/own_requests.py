"""An application's traffic. Everything that must not get out has the word "secret" in it."""

import json

URL = "https://gateway.test/v1/chat/completions?key=secret"

_ARGUMENTS = json.dumps({"who": "Secret Person", "phone": 4155550123})
_CALL = {
    "id": "call_secret",
    "type": "function",
    "function": {"name": "find_person", "arguments": _ARGUMENTS},
}
_SCHEMA = {"type": "object", "properties": {"who": {"enum": ["secret"]}}, "required": ["who", "secret"]}
_IMAGE = {"type": "image_url", "image_url": {"url": "https://files.test/secret.png"}}

CHAT = {
    "model": "secret-model",
    "temperature": 0.2,
    "api_key": "sk-secret",
    "api_base": "https://secret.test",
    "messages": [
        {"role": "system", "content": "a secret prompt 😀"},
        {"role": "user", "content": [{"type": "text", "text": "a secret"}, _IMAGE]},
        {"role": "assistant", "content": None, "tool_calls": [_CALL]},
        {
            "role": "tool",
            "tool_call_id": "call_secret",
            "content": '{"note": "secret", "jane.secret": 4155550123}',
        },
        {"role": "user", "name": "secret", "content": "the last secret"},
    ],
    "tools": [
        {
            "type": "function",
            "function": {"name": "find_person", "description": "a secret", "parameters": _SCHEMA},
        }
    ],
    "metadata": {"secret@corp.test": "secret"},
    "ticket": {"type": "secret", "note": "a secret note", "customer": {"name": "Secret", "id": 4155550123}},
}

MESSAGES = {
    "model": "m",
    "max_tokens": 100,
    "system": [{"type": "text", "text": "secret", "cache_control": {"type": "ephemeral"}}],
    "messages": [
        {"role": "user", "content": [{"type": "image", "source": {"type": "base64", "data": "secret"}}]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "secret", "name": "secret_4155550123", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "secret", "content": "secret"}]},
    ],
}


def har(body, url=URL):
    request = {
        "method": "POST",
        "url": url,
        "headers": [{"name": "Authorization", "value": "Bearer secret"}],
        "cookies": [{"name": "session", "value": "secret"}],
        **({"postData": {"mimeType": "application/json", "text": json.dumps(body)}} if body else {}),
    }
    page = {"request": {"method": "GET", "url": "https://app.test/secret"}, "response": {"status": 200}}
    return {"log": {"version": "1.2", "entries": [page, {"request": request, "response": {"status": 200}}]}}
