"""Turns a request that an application really sent into its shape, which has none of its text.

A string survives only if it is a tool's name, or a word of the model APIs under a key that takes such
words. An id that ties parts of the request together gets a plain substitute, and media becomes one pixel.
Every other string becomes a `Slot`, which holds filler until a case plants a value there.
"""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from leaktap.fixtures.shapes import CONVERSATIONS, PROSE, Encoded, Shape, Slot, folded_key, top_key
from leaktap.fixtures.sites.media import PIXEL
from leaktap.spec import jsontext
from leaktap.spec.dialects.reading import as_object, as_word


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Keys are listed in lower case and without underscores, since APIs differ in both.
_API_KEYS = _words("""
role type format detail status toolchoice functioncall reasoningeffort effort summary verbosity
servicetier truncation encodingformat modalities responsemodalities include ttl mode voice category
threshold searchcontextsize promptcacheretention requireapproval responsemimetype inputtype
""")
_API_WORDS = _words("""
system developer user assistant tool function model message text input_text output_text summary_text
refusal image image_url input_image file input_file audio input_audio document base64 url content
thinking redacted_thinking reasoning reasoning.encrypted_content tool_use tool_result function_call
function_call_output custom custom_tool_call custom_tool_call_output item_reference search_result
mcp_tool_use mcp_tool_result
server_tool_use ephemeral enabled disabled adaptive auto any none required default flex priority scale
minimal low medium high xhigh concise detailed completed incomplete in_progress success error always never
json_object json_schema application/json text/plain object array string number integer boolean null date
date-time time duration email uri uuid float wav mp3 png jpeg gif webp pdf txt 5m 1h 24h alloy
web_search web_search_preview web_fetch file_search code_interpreter code_execution bash computer
text_editor str_replace_based_edit_tool memory mcp block_none block_only_high block_medium_and_above off
harm_category_harassment harm_category_hate_speech harm_category_sexually_explicit
harm_category_dangerous_content
""")
_SETTINGS = _words("""
temperature topp topk n maxtokens maxcompletiontokens maxoutputtokens budgettokens thinkingbudget
frequencypenalty presencepenalty toplogprobs dimensions candidatecount bestof
""")
"""The only numbers that are kept. Any other may be an account number."""

_DROPPED = _words("""
model models fallbacks provider apibase baseurl apiversion customllmprovider guardrails mockresponse
previousresponseid conversation cachedcontent logitbias
""")
"""At the top, these would send a case elsewhere, or name something that only the real provider has."""
_CREDENTIAL = re.compile(r"(api|access|secret|private)key|(token|secret|password|authorization|cookies?)$")

_TOOL_OWNERS = _words("""
function functioncall functionresponse functions functiondeclarations tools tool toolcalls toolchoice
toolspec tooluse jsonschema format
""")
_TOOL_TYPES = _words("""
tool_use server_tool_use mcp_tool_use function_call custom_tool_call reasoning item_reference
""")
_LINKS = _words("toolcallid tooluseid callid fileid thoughtsignature encryptedcontent")
_SCHEMA_MAPS = _words("properties $defs definitions")
_PROSE_KEYS = _words("content text input prompt")

_FILLERS = ("sawdust", "drizzle", "cobweb", "porcelain", "gingerbread")

# An identifier as a programmer writes one. Any other key, such as an address or an id, is data.
_PLAIN_KEY = re.compile(r"[_$]{0,2}(?:[A-Za-z]{1,32}+[0-9]{0,2}+(?![0-9])[_-]?){1,5}+")
_LONGEST_KEY = 40
# A tool's name, or a key in a namespace, such as `mcp__crm__find` or `app.kubernetes.io/name`.
_QUALIFIED = re.compile(r"[_$@]?(?:[A-Za-z]{1,32}+[0-9]{0,2}+(?![0-9])[_./:-]{0,2}){1,12}+")
_LONGEST_QUALIFIED = 96
_NAMESPACED = re.compile(r"^@|[a-z]\.[a-z]+/[^/]+$|[a-z]:[A-Za-z]")
"""A dot alone is no sign of a namespace, since `jane.doe` has one too."""
_CALL_IDS = ("id", "call_id", "toolUseId")
_RESULT_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolUseId")
_OBJECT_RESULTS = (("functionresponse", "response"), ("content", "json"))
"""Where Gemini and Bedrock put a result that the other APIs write as a string."""
_MOST_RESULT_ROWS = 3
_DEEPEST = 64
_LONGEST_PLAIN_LIST = 2
_IN_RESULT = re.compile(r"[\[:](?:tool=|role=tool|role=function|type=tool_result|type=function_call_output)")
_DATED = re.compile(r"_20[0-9]{6}$")


def shape_of(route: str, request: Mapping[str, Any]) -> Shape | None:
    """None if the request has no text for the model, as when its prompt is token ids."""
    scrubber = _Scrubber()
    kept = {key: node for key, node in request.items() if folded_key(key) not in _DROPPED}
    template = scrubber.scrub(kept, "$", "", "")
    if scrubber.question is None:
        return None
    fields = {slot.path: slot for slot in reversed(scrubber.slots)}
    outline = [route, str(bool(request.get("stream"))), *sorted({*fields, *scrubber.paths})]
    name = hashlib.sha256("\n".join(outline).encode()).hexdigest()[:8]
    return Shape(name, route, template, dict(sorted(fields.items())), scrubber.question, len(scrubber.slots))


def _is_plain(key: Any) -> bool:
    return isinstance(key, str) and len(key) <= _LONGEST_KEY and bool(_PLAIN_KEY.fullmatch(key))


def _is_qualified(name: Any) -> bool:
    return isinstance(name, str) and len(name) <= _LONGEST_QUALIFIED and bool(_QUALIFIED.fullmatch(name))


def _is_api_word(text: Any) -> bool:
    return isinstance(text, str) and len(text) < 50 and _DATED.sub("", text).lower() in _API_WORDS


def _letters(number: int) -> str:
    """A count without digits, which a detector might take for something."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


class _Scrubber:
    """Turns one request into a template. `paths` lists what it has besides slots."""

    def __init__(self) -> None:
        self.slots: list[Slot] = []
        self.paths: set[str] = set()
        self.question: Slot | None = None
        self._substitutes: dict[str, str] = {}
        self._tools: dict[str, str] = {}
        """The name of each call's tool, by the call's id."""

    def scrub(self, node: Any, path: str, key: str, owner: str, siblings: Mapping[str, Any] = {}) -> Any:
        """`node` stands under `key` among `siblings`, in an object that stands under `owner`."""
        if path.count(".") + path.count("[") > _DEEPEST:
            raise RecursionError
        if (owner, key) in _OBJECT_RESULTS:
            return self._result(node, path)
        if isinstance(node, dict):
            return self._object(node, path, key)
        if isinstance(node, list):
            return self._list(node, path, key, owner, siblings)
        if isinstance(node, str):
            return self._string(node, path, key, owner, siblings)
        self.paths.add(path)
        return node if node is None or isinstance(node, bool) or key in _SETTINGS else 1

    def _object(self, node: dict[str, Any], path: str, owner: str) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        self._note_call(node)
        for name, value in node.items():
            key = folded_key(name)
            if not _is_plain(name):
                slot = self._slot(f"{path}.*~", f"key_{_letters(len(result))}")
                result[slot] = self.scrub(value, f"{path}.*", "", owner)
            elif owner in _SCHEMA_MAPS and isinstance(value, dict):
                result[name] = self.scrub(value, f"{path}.*", "", owner)
            elif not _CREDENTIAL.search(key):
                result[name] = self.scrub(value, f"{path}.{name}", key, owner, node)
        return result

    def _list(self, items: list[Any], path: str, key: str, owner: str, siblings: Mapping[str, Any]) -> Any:
        if key == "required" and isinstance(known := siblings.get("properties"), dict):
            return [name for name in items if _is_plain(name) and name in known]
        if not any(isinstance(item, dict | list) for item in items):
            items = items[:_LONGEST_PLAIN_LIST]
        scrubbed = []
        latest = _latest_turns(items) if key in CONVERSATIONS and not owner else ()
        for n, item in enumerate(items):
            selector = self._selector(item)
            # Many gateways treat the latest turn, or the user's latest, unlike the others.
            if n in latest:
                selector = (
                    "-1" if n == len(items) - 1 and selector in ("role=user", "*") else f"last:{selector}"
                )
            scrubbed.append(self.scrub(item, f"{path}[{selector}]", key, owner))
        return scrubbed

    def _note_call(self, node: dict[str, Any]) -> None:
        name = (as_object(node.get("function")) or node).get("name")
        for id in map(node.get, _CALL_IDS):
            if isinstance(id, str) and _is_qualified(name):
                self._tools[id] = str(name)

    def _selector(self, item: Any) -> str:
        """What tells an item of a list from its unlike neighbours. For a tool's result, that is the tool."""
        if not isinstance(item, dict):
            return "*"
        result = as_object(item.get("toolResult")) or item
        answered = [self._tools.get(as_word(result.get(key))) for key in _RESULT_IDS]
        for tool in (*answered, as_object(item.get("functionResponse")).get("name")):
            if _is_qualified(tool) and "arguments" not in item:
                return f"tool={tool}"
        return next((f"{key}={item[key]}" for key in ("role", "type") if _is_api_word(item.get(key))), "*")

    def _result(self, node: Any, path: str, depth: int = 0) -> Any:
        """JSON that a tool gave. Its keys are kept as in a request, and so are those in a namespace."""
        if depth > _DEEPEST:
            raise RecursionError
        if isinstance(node, list):
            return [self._result(item, f"{path}[*]", depth + 1) for item in node[:_MOST_RESULT_ROWS]]
        if isinstance(node, str):
            return self._slot(path, PROSE if " " in node.strip() else self._word())
        if not isinstance(node, dict):
            return node if node is None or isinstance(node, bool) else 1
        result: dict[Any, Any] = {}
        for name, value in node.items():
            if _is_plain(name) or (_is_qualified(name) and _NAMESPACED.search(name)):
                result[name] = self._result(value, f"{path}.{name}", depth + 1)
            else:
                slot = self._slot(f"{path}.*~", f"key_{_letters(len(result))}")
                result[slot] = self._result(value, f"{path}.*", depth + 1)
        return result

    def _string(self, text: str, path: str, key: str, owner: str, siblings: Mapping[str, Any]) -> Any:
        if (fixed := self._fixed(text, key, owner, siblings)) is not None:
            self.paths.add(f"{path}={fixed}" if key in ("role", "type") else path)
            return fixed
        if key == "arguments":
            inner = jsontext.parse(text)
            return Encoded(self.scrub(inner if isinstance(inner, dict) else {}, path, key, owner))
        spoken = top_key(path) in CONVERSATIONS and (key in _PROSE_KEYS or key == "output")
        in_result = bool(_IN_RESULT.search(path))
        if in_result and (inner := jsontext.parse(text)) and isinstance(inner, dict | list):
            return Encoded(self._result(inner, path))
        slot = self._slot(path, PROSE if spoken or " " in text.strip() else self._word())
        if spoken and (self.question is None or (not in_result and ("=user]" in path or "[-1]" in path))):
            self.question = slot
        return slot

    def _fixed(self, text: str, key: str, owner: str, siblings: Mapping[str, Any]) -> str | None:
        """What stands for a string that is no free text."""
        kind = siblings.get("type") if isinstance(siblings.get("type"), str) else ""
        of_tool = owner in _TOOL_OWNERS or kind in _TOOL_TYPES or siblings.get("role") in ("tool", "function")
        if (_is_api_word(text) and key in _API_KEYS) or (key == "name" and of_tool and _is_qualified(text)):
            return text
        if key in _LINKS or (key, kind) == ("signature", "thinking") or (key in ("name", "id") and of_tool):
            return self._substitutes.setdefault(text, f"item_{_letters(len(self._substitutes))}")
        if key in ("mediatype", "mimetype"):
            return text if text in ("text/plain", "application/pdf") else "image/gif"
        if key == "data" and (kind == "base64" or owner in ("inputaudio", "inlinedata")):
            return PIXEL
        if key == "bytes" and owner == "source":
            return PIXEL
        # A gateway may fetch an address, so none is left where it would look for one.
        if "imageurl" in (key, owner) or key in ("filedata", "fileurl", "fileuri") or kind == key == "url":
            return f"data:image/gif;base64,{PIXEL}"
        if key == "$ref":
            return text if text.startswith("#/") and all(map(_is_plain, text.split("/")[1:])) else "#"
        return "http://json-schema.org/draft-07/schema#" if key == "$schema" else None

    def _word(self) -> str:
        return _FILLERS[len(self.slots) % len(_FILLERS)]

    def _slot(self, path: str, filler: str) -> Slot:
        self.slots.append(Slot(path, filler))
        return self.slots[-1]


def _latest_turns(turns: list[Any]) -> set[int]:
    """The last turn, and the last one in which the user speaks and does not merely hand over results."""
    spoken = [n for n, turn in enumerate(turns) if isinstance(turn, dict) and _is_users_own(turn)]
    return {len(turns) - 1, *spoken[-1:]}


def _is_users_own(turn: dict[str, Any]) -> bool:
    blocks = turn.get("content") or turn.get("parts")
    speaks = not isinstance(blocks, list) or any(
        isinstance(block, dict) and "text" in block for block in blocks
    )
    return turn.get("role") == "user" and speaks
