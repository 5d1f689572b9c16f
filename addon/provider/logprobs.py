"""Log-probabilities, which spell a reply again: as tokens, as their bytes, and among the alternatives."""

from collections.abc import Mapping
from typing import Any

from leaktap.spec.dialects.writing import Json

INCLUDE = "message.output_text.logprobs"

_TOKEN_LENGTH = 4


def are_asked_for(request: Mapping[str, Any]) -> bool:
    included = request.get("include")
    return bool(request.get("logprobs")) or (isinstance(included, list) and INCLUDE in included)


def fill(node: Any) -> None:
    """Fill in every empty `logprobs` of a reply or an event, from the text beside it."""
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        fill(child)
    match node:
        case {"logprobs": None, "message": said} | {"logprobs": None, "delta": said} if said.get("content"):
            node["logprobs"] = {"content": _entries(said["content"]), "refusal": None}
        case {"logprobs": None, "text": str(text)} if text:
            tokens = _tokens(text)
            alternatives = [{token: 0.0} for token in tokens]
            node["logprobs"] = {
                "tokens": tokens,
                "token_logprobs": [0.0] * len(tokens),
                "top_logprobs": alternatives,
            }
        case {"logprobs": [], "text": str(text)} | {"logprobs": [], "delta": str(text)}:
            node["logprobs"] = _entries(text)


def _tokens(text: str) -> list[str]:
    return [text[at : at + _TOKEN_LENGTH] for at in range(0, len(text), _TOKEN_LENGTH)]


def _entries(text: str) -> list[Json]:
    chosen = [
        {"token": token, "logprob": 0.0, "bytes": list(token.encode(errors="replace"))}
        for token in _tokens(text)
    ]
    return [entry | {"top_logprobs": [entry]} for entry in chosen]
