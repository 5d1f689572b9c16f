"""A LiteLLM guardrail that masks personal data in requests, replies, streams, errors and the log.

It walks every string, and not a list of known fields, so a field that an API adds is covered too.
It cannot read PDF and Office files, so it refuses them, and every upload but a batch file.
"""

import base64
import json
import logging
import re
from itertools import accumulate

from fastapi import HTTPException
from litellm.integrations.custom_guardrail import CustomGuardrail
from litellm.proxy import proxy_server
from pydantic import BaseModel

# What to mask. No pattern asks for a word boundary: values touch letters, underscores and each other.
PATTERNS = [
    r"[\w.+'-]{1,64}@(?:[A-Za-z\d-]{1,63}\.){1,8}[A-Za-z]{2,24}",  # email address
    r"[(+]?\d(?:\)?[ .+_-]?\(?\d){8,}",  # nine digits or more: SSN, card, phone
    r"[A-Z]{2}\d\d(?:[ +_-]?[A-Z]{4})?(?:[ +_-]?\d){8,}",  # IBAN
    r"A[KS]IA[A-Z2-7]{16}|(?:gh[opsur]|github_pat)_\w{36,}|x(?:ox[abp]|app)-[\w-]{20,}",  # AWS, GitHub, Slack
]
# The last place where a stream can be cut with no value across the cut. Keep it true to PATTERNS.
SAFE_CUT = re.compile(r".*(?:[^\dA-Z)] |[,\n]|[^\0-\x7f])", re.DOTALL)
MOST_HELD = 400

CHARACTER = re.compile(r"\\+u[\da-fA-F]{4}|\\+[nrt]|%(?:25)*[02-7][\da-fA-F]|.", re.DOTALL)
BASE64 = re.compile(r"(data:[^,]*;base64,)?((?:[A-Za-z\d+/]{4}){4,}(?:[A-Za-z\d+/]{2,3}==?)?)")
BASE64_KEYS = {"data", "file_data", "signature", "encrypted_content", "embedding", "result"}
# A PDF, a zip archive or an older Office file in base64, or any `data:` address of such a type.
DOCUMENT = re.compile(r"(data:[^,]*,)?(JVBERi|UEsDB|0M8R4K)|data:application/(?!json|xml)")
PROVIDER_ID = re.compile(r"(?:call|chatcmpl|cmpl|fc|file|msg|resp|rs|toolu)[_-][\w=-]+")
NUMBER_KEYS = {"created", "created_at", "completed_at", "expires_at", "seed", "minimum", "maximum"}
LITELLM_KEYS = re.compile(r"_?litellm_.*|model|proxy_server_request|secret_fields")
STREAMED_KEYS = {"content", "text", "delta", "refusal", "arguments", "partial_json", "transcript"}
STREAMED_KEYS |= {"reasoning", "reasoning_content", "thinking", "summary"}


def unescaped(character):
    if len(character) == 1:
        return character
    code = character[-2:] if character[0] == "%" else character.partition("u")[2] or "0a"
    return chr(int(code, 16))


def spans(text):
    """Where the values stand, overlapping ones merged. A JSON or URL escape counts as one character."""
    characters = CHARACTER.findall(text)
    plain, offsets = "".join(map(unescaped, characters)), [0, *accumulate(map(len, characters))]
    merged = []
    for start, end in sorted(m.span() for p in PATTERNS for m in re.finditer(p, plain, re.ASCII)):
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(end, merged[-1][1])
        else:
            merged.append([start, end])
    return [(offsets[start], offsets[end]) for start, end in merged]


def mask(text):
    parts, done = [], 0
    for start, end in spans(text):
        # A bare number may stand unquoted in JSON, which must still parse.
        parts += text[done:start], "0" if re.fullmatch(r"\d+(\.\d+)?", text[start:end]) else "[REDACTED]"
        done = end
    return "".join(parts) + text[done:]


def scrub(node, key=""):
    """`node` with every value masked. Ids and media stay as they are."""
    if key == "logprobs" and isinstance(node, list | dict | BaseModel):
        return [] if isinstance(node, list) else None  # Their tokens and bytes spell the text again.
    if isinstance(node, BaseModel):
        return node.model_copy(update={k: new for k, old in node if (new := scrub(old, k)) != old})
    if isinstance(node, dict):
        return {scrub(k): scrub(value, k) for k, value in node.items()}
    if isinstance(node, list):
        return [scrub(item, key) for item in node]
    if isinstance(node, int | float):
        return 0 if abs(node) >= 10**8 and key not in NUMBER_KEYS else node
    if not isinstance(node, str) or (str(key).endswith("id") and PROVIDER_ID.fullmatch(node)):
        return node
    if DOCUMENT.match(node):
        raise HTTPException(415, "Documents cannot be masked. Send their text instead.")
    if (encoded := BASE64.fullmatch(node)) and (encoded[1] or key in BASE64_KEYS):
        try:
            text = base64.b64decode(encoded[2]).decode()
        except ValueError:
            return mask(node) if node.isdigit() else node
        return (encoded[1] or "") + base64.b64encode(mask(text).encode()).decode()
    return mask(node)


def pieces(node, wrap=lambda event: event):
    """Each piece of streamed text in an event: its dict, its key, and a maker of events like it."""
    if isinstance(node, list):
        for item in node:
            yield from pieces(item, lambda inner: wrap([inner]))
    elif isinstance(node, dict):
        # Only the first event of a tool call is sure to give its type.
        place = {
            k: v for k, v in node.items() if k.endswith(("index", "item_id", "type")) and v != "function"
        }
        for key, value in node.items():

            def make(inner, key=key):
                return wrap({**place, key: inner})

            if key in STREAMED_KEYS and isinstance(value, str):
                yield node, key, make
            else:
                yield from pieces(value, make)


class Tails:
    """For each field of one stream, the end of its text, which may be the start of a value."""

    def __init__(self):
        self.held = {}

    def events(self, event):
        """What to send for one event of the provider's."""
        kind = event.get("type") or "delta"
        finished = [choice["index"] for choice in event.get("choices", ()) if choice.get("finish_reason")]
        for node, key, make in pieces(event) if kind.endswith("delta") else ():
            field = json.dumps(make(""), sort_keys=True)
            text = self.held.pop(field, ("",))[0] + node[key]
            choice = make("").get("choices", [{}])[0].get("index")
            cut = len(text) if choice in finished else self.cut(text)
            node[key] = mask(text[:cut])
            if text[cut:]:
                self.held[field] = text[cut:], make, choice
        closing = kind.endswith((".done", "_stop", ".completed", ".incomplete", ".failed"))
        return [*self.flush(None if closing else finished), scrub(event)]

    def cut(self, text):
        cut = safe.end() if (safe := SAFE_CUT.match(text)) else 0
        if len(text) - cut <= MOST_HELD:
            return cut
        cut = len(text) - MOST_HELD // 2
        return next((end for start, end in spans(text) if start < cut < end), cut)

    def flush(self, choices=None):
        """Events with what is held of these choices, or of all."""
        ended = [field for field, (*_, choice) in self.held.items() if choices is None or choice in choices]
        return [make(mask(text)) for text, make, _ in map(self.held.pop, ended)]


class PiiGuard(CustomGuardrail):
    async def async_pre_call_hook(self, user_api_key_dict, cache, data, call_type):
        # Of an upload, LiteLLM shows a guardrail only the requests in a batch file, and keeps its name.
        if call_type == "acreate_file" and (data["purpose"] != "batch" or spans(data["file"]["filename"])):
            raise HTTPException(415, "Uploads cannot be masked. Send their text instead.")
        own = "litellm_metadata" if "litellm_metadata" in data else "metadata"
        for key in [key for key in data if key != own and not LITELLM_KEYS.fullmatch(key)]:
            data[mask(key)] = scrub(data.pop(key), key)
        return data

    async def async_post_call_success_hook(self, data, user_api_key_dict, response):
        return scrub(response)

    async def async_post_call_streaming_iterator_hook(self, user_api_key_dict, response, request_data):
        tails, unread, last = Tails(), b"", None
        try:
            async for chunk in response:
                if isinstance(chunk, BaseModel):
                    *flushed, event = tails.events(chunk.model_dump(mode="json", exclude_none=True))
                    for tail in flushed:
                        yield like(last, tail)
                    last = chunk if any(pieces(event)) else last
                    yield like(chunk, event)
                    continue
                # On /messages, LiteLLM hands over the stream's bytes.
                *lines, unread = (unread + chunk).split(b"\n")
                for line in (line for line in lines if line.startswith(b"data:")):
                    for event in tails.events(json.loads(line[5:])):
                        yield like(None, event)
        except Exception as error:
            mask_error(error)
            raise
        for tail in tails.flush():
            yield like(last, tail)

    async def async_post_call_failure_hook(
        self, request_data, original_exception, user_api_key_dict, traceback_str=None
    ):
        mask_error(original_exception)  # In place, as some routes ignore what this hook returns.

    async def async_post_call_response_headers_hook(
        self, data, user_api_key_dict, response, request_headers=None
    ):
        hidden = getattr(response, "_hidden_params", None) or {}
        relayed = hidden.get("additional_headers") or {}
        return {name: mask(str(value)) for name, value in relayed.items() if name.startswith("llm_provider-")}


def like(chunk, event):
    """An event in the form of a chunk of the same stream."""
    if chunk is None:
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
    envelope = chunk.model_dump(include={"id", "created", "model", "sequence_number"})
    return type(chunk)(**envelope | event)


def mask_error(error):
    error.args = tuple(map(scrub, error.args))
    for name in vars(error).keys() & {"message", "detail", "body", "param", "provider_specific_fields"}:
        setattr(error, name, scrub(getattr(error, name)))


def mask_log(record):
    """LiteLLM logs a provider's error before any hook sees it."""
    text = logging.Formatter().format(record)
    record.msg, record.args, record.exc_info, record.exc_text = mask(text), (), None, None
    return True


async def count_masked(request, *, count=proxy_server.count_request_tokens, **options):
    """LiteLLM runs no guardrail on the token-counting routes, and sends their text to the provider."""
    return await count(scrub(request).model_copy(update={"model": request.model}), **scrub(options))


proxy_server.count_request_tokens = count_masked
for name in ("LiteLLM", "LiteLLM Proxy", "LiteLLM Router"):
    logging.getLogger(name).addFilter(mask_log)
