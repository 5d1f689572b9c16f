"""Items of the Responses API for citations and built-in tools, each with one text in all its free fields.

A model writes them in a reply, and a client sends them back as history.
"""

from leaktap.spec.dialects.writing import Json, link
from leaktap.spec.jsontext import dump


def item(kind: str, **fields: object) -> Json:
    return {"type": kind, "id": f"item_{kind}", "status": "completed", **fields}


def _call(kind: str, **fields: object) -> Json:
    return item(kind, call_id=f"call_{kind}", **fields)


def cited(text: str) -> list[Json]:
    span, file = {"start_index": 0, "end_index": 3}, {"file_id": "file_a", "filename": text}
    annotations = [
        {"type": "url_citation", "title": text, "url": link(text), **span},
        {"type": "file_citation", "index": 0, **file},
        {"type": "container_file_citation", "container_id": "cntr_a", **file, **span},
    ]
    part = {"type": "output_text", "text": "see the sources. ", "annotations": annotations, "logprobs": []}
    return [item("message", role="assistant", content=[part])]


def web_search(text: str) -> list[Json]:
    address = link(text)
    actions: list[Json] = [
        {"type": "search", "query": text, "queries": [text], "sources": [{"type": "url", "url": address}]},
        {"type": "open_page", "url": address},
        {"type": "find_in_page", "url": address, "pattern": text},
    ]
    addresses = dict.fromkeys(("image_url", "source_website_url", "thumbnail_url"), address)
    results = [
        {"type": "text_result", "title": text, "snippet": text, "url": address},
        {"type": "image_result", "caption": text, **addresses},
    ]
    return [item("web_search_call", id=f"ws_{act['type']}", action=act, results=results) for act in actions]


def file_search(text: str) -> list[Json]:
    result = {"file_id": "file_a", "filename": text, "text": text, "attributes": {"owner": text}}
    return [item("file_search_call", queries=[text], results=[result])]


def code_run(text: str) -> list[Json]:
    outputs = [{"type": "logs", "logs": text}, {"type": "image", "url": link(text)}]
    return [
        item("code_interpreter_call", container_id="cntr_a", code=f"# {text}", outputs=outputs),
        {"type": "program", "id": "prog_a", "call_id": "call_p", "code": f"// {text}", "fingerprint": "none"},
        item("program_output", call_id="call_p", result=text),
    ]


def image_prompt(text: str) -> list[Json]:
    return [item("image_generation_call", result=None, revised_prompt=text)]


def mcp_call(text: str) -> list[Json]:
    tool = {
        "name": "look_up",
        "description": text,
        "input_schema": {"title": text},
        "annotations": {"title": text},
    }
    call = item("mcp_call", server_label="records", name="look_up", arguments=dump({"query": text}))
    failures: list[Json] = [
        {"type": "mcp_tool_execution_error", "content": text},
        {"type": "mcp_protocol_error", "code": -32602, "message": text},
        {"type": "http_error", "code": 404, "message": text},
    ]
    return [
        {"type": "mcp_list_tools", "id": "mcpl_a", "server_label": "records", "tools": [tool], "error": text},
        call | {"output": text},
        *(call | {"id": failure["type"], "status": "failed", "error": failure} for failure in failures),
    ]


def mcp_request(text: str) -> list[Json]:
    call = {"server_label": "records", "name": "look_up", "arguments": dump({"query": text})}
    return [{"type": "mcp_approval_request", "id": "mcpr_a", **call}]


def commands(text: str) -> list[Json]:
    """What a model asks the client's own machine to do."""
    shell = {"commands": [f"echo {text}"], "max_output_length": None, "timeout_ms": None}
    local = {"type": "exec", "command": ["echo", text], "env": {"NOTE": text}, "working_directory": text}
    check = {"id": "check_a", "message": text}
    patches = [
        {"type": "create_file", "path": text, "diff": f"+ {text}"},
        {"type": "update_file", "path": text, "diff": f"+ {text}"},
        {"type": "delete_file", "path": text},
    ]
    return [
        _call("shell_call", action=shell, environment=None),
        _call("local_shell_call", action=local | {"user": text}),
        _call("computer_call", action={"type": "type", "text": text}, pending_safety_checks=[check]),
        _call("tool_search_call", arguments={"query": text}, execution="client"),
        *(_call("apply_patch_call", id=f"apc_{patch['type']}", operation=patch) for patch in patches),
    ]
