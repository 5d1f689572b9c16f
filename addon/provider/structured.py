"""Replies that an application parses: a call of one of its tools, or an answer in JSON."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from leaktap.addon.provider.examples import WORDS, answer_for, arguments_for
from leaktap.spec import jsontext
from leaktap.spec.dialects.reading import as_object, as_objects

_SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema", "inputSchema")
_WRAPPERS = ("function", "toolSpec", "functionDeclarations", "function_declarations")

_FORMAT_KEYS = re.compile(r"(?i)(response_|output_)?format|text|(output|generation)_?config")
"""Where the APIs ask for a format. Its schema is at some depth below one of these."""
_HOLDS_A_SCHEMA = re.compile(r"(?i)(response_?(json_?)?)?schema|format")
_JSON_MODES = ("json", "json_object", "application/json")

_FORCING = ("required", "any", "ANY")
_FINAL_TOOL = re.compile(r"(?i:final|respond|answer).*|[A-Z]\w*(Answer|Response|Reply|Output)|Response")

_LONGEST_PROMPT = 20_000
_ASKS_FOR_JSON = re.compile(r"(?i)\b(respond|reply|answer|return|output)[^.\n]{0,60}\bJSON\b")
_OPENS_A_SCHEMA = re.compile(r'(?<!":)(?<!": )\{(?=\s*"(?:\$\w+|properties|description|title|type)")')
_EXAMPLE = re.compile(r"""["'](\w{1,40})["']\s*:\s*([^,}\n]{0,200})""")
_NAMED_KEYS = re.compile(r"(?i)\b(?:keys?|fields?)\b([^.\n]{0,300})")
_EXAMPLE_TYPES = {"boolean": r"true|false|bool", "number": r"[\d-]|number|float|int", "array": r"\["}
_USUAL_KEYS = ("answer", "reply", "response", "message", "text")


class Form(NamedTuple):
    """The JSON of a reply, and the `tool` whose arguments it is, if any."""

    json: str
    tool: str = ""


def tool_call(name: str, request: Mapping[str, Any], key: str, topic: str = "") -> Form:
    """A call of a tool that the request offers. `key` chooses the arguments."""
    return Form(jsontext.dump(arguments_for(offered_tools(request)[name], key, topic)), name)


def form_asked(request: Mapping[str, Any], key: str, topic: str = "") -> Form | None:
    """The form in which the request wants its answer, unless plain text will do."""
    tool = _forced_tool(request)
    schema = offered_tools(request)[tool] if tool else _schema_asked(request)
    return None if schema is None else Form(jsontext.dump(answer_for(schema, key, topic)), tool)


def offered_tools(request: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The schema of each tool that a request offers, by name, in any API."""
    listed = as_objects(request.get("tools")) + as_objects(as_object(request.get("toolConfig")).get("tools"))
    tools = {}
    for tool in (unwrapped for entry in listed for unwrapped in _unwrapped(entry)):
        schema = next((as_object(tool[key]) for key in _SCHEMA_KEYS if key in tool), {})
        if isinstance(name := tool.get("name"), str):
            tools[name] = as_object(schema.get("json")) or schema
    return tools


def _unwrapped(entry: dict[str, Any]) -> list[dict[str, Any]]:
    inner = next((entry[key] for key in _WRAPPERS if key in entry), entry)
    return as_objects(inner if isinstance(inner, list) else [inner])


def _forced_tool(request: Mapping[str, Any]) -> str:
    """A tool can have real effects. So where the model may choose, it takes only one that is an answer."""
    config = as_object(request.get("toolConfig"))
    choice = [request.get("tool_choice"), config.get("toolChoice"), config.get("functionCallingConfig")]
    words = [*jsontext.strings(choice), *as_object(config.get("toolChoice"))]
    offered = list(offered_tools(request))
    allowed = [name for name in offered if name in words]
    if "auto" in map(str.lower, words) or not (allowed or any(word in _FORCING for word in words)):
        return ""
    allowed = allowed or offered
    return next((name for name in allowed if len(allowed) == 1 or _FINAL_TOOL.fullmatch(name)), "")


def _schema_asked(request: Mapping[str, Any]) -> dict[str, Any] | None:
    settings = {key: node for key, node in request.items() if _FORMAT_KEYS.fullmatch(key)}
    waiting = list(settings.items())
    for key, node in waiting:
        node = jsontext.parse(node) if isinstance(node, str) else node
        if _HOLDS_A_SCHEMA.fullmatch(key) and as_object(node).keys() & {
            "properties",
            "items",
            "$ref",
            "enum",
        }:
            return as_object(node)
        waiting += as_object(node).items()
    in_json_mode = any(word in _JSON_MODES for word in jsontext.strings(settings))
    prompts = jsontext.strings([node for key, node in request.items() if not key.startswith("tool")])
    for prompt in (text[:_LONGEST_PROMPT] for text in prompts):
        asks = re.search(r"(?i)json", prompt) if in_json_mode else _ASKS_FOR_JSON.search(prompt)
        if asks and (schema := _schema_described(prompt[asks.start() :])):
            # A prompt that only seems to ask for JSON must not cost the user the answer.
            answer = {} if in_json_mode else {"answer": {"const": WORDS}}
            return schema | {"properties": as_object(schema["properties"]) | answer}
    return {"properties": {name: {} for name in _USUAL_KEYS}} if in_json_mode else None


def _schema_described(prompt: str) -> dict[str, Any] | None:
    """A prompt gives a whole schema, or an example, or the names of the keys."""
    # LangChain first explains schemas with one of its own, so the last one counts.
    for opening in reversed(list(_OPENS_A_SCHEMA.finditer(prompt))[:20]):
        with suppress(ValueError, RecursionError):
            if "properties" in (schema := json.JSONDecoder().raw_decode(prompt, opening.end() - 1)[0]):
                return as_object(schema)
    properties = {name: _like(sample) for name, sample in _EXAMPLE.findall(prompt.partition("}")[0])}
    if not properties and (named := _NAMED_KEYS.search(prompt)):
        properties = {name: {} for name in re.findall(r"\w+", re.sub(r"\(.*?\)|\band\b", "", named[1]))}
    return {"properties": properties} if properties else None


def _like(sample: str) -> dict[str, Any]:
    """The schema of a value in an example, such as `true` or `"billing" | "other"`."""
    if kind := next((kind for kind, start in _EXAMPLE_TYPES.items() if re.match(start, sample)), None):
        return {"type": kind}
    choices = [word for word in re.findall(r"\w+", sample) if word != "or"]
    return {"enum": choices} if re.search(r"\||[\"'] or [\"']", sample) else {}
