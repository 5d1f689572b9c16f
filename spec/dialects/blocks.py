"""Blocks of the Messages API for citations and built-in tools, each with one text in all its free fields.

A model writes them in a reply, and a client sends them back as history.
"""

from leaktap.spec.dialects.writing import Json, link


def document(text: str) -> Json:
    return {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": text}}


def cited(text: str) -> list[Json]:
    in_document = {"document_index": 0, "document_title": text}
    blocks = {"start_block_index": 0, "end_block_index": 1}
    places: list[Json] = [
        {"type": "char_location", **in_document, "start_char_index": 0, "end_char_index": 9},
        {"type": "page_location", **in_document, "start_page_number": 1, "end_page_number": 2},
        {"type": "content_block_location", **in_document, **blocks},
        {"type": "search_result_location", "search_result_index": 0, "source": text, "title": text, **blocks},
        {"type": "web_search_result_location", "url": link(text), "title": text, "encrypted_index": "none"},
    ]
    citations = [place | {"cited_text": text} for place in places]
    return [{"type": "text", "text": "see the sources. ", "citations": citations}]


def _ran(tool: str, given: Json, result: object, name: str = "a") -> list[Json]:
    call_id = f"srvtoolu_{tool}_{name}"
    return [
        {"type": "server_tool_use", "id": call_id, "name": tool, "input": given},
        {"type": f"{tool}_tool_result", "tool_use_id": call_id, "content": result},
    ]


def web_search(text: str) -> list[Json]:
    found = {"type": "web_search_result", "title": text, "url": link(text), "encrypted_content": "none"}
    fetched = {"type": "web_fetch_result", "url": link(text), "content": document(text) | {"title": text}}
    return [*_ran("web_search", {"query": text}, [found]), *_ran("web_fetch", {"url": link(text)}, fetched)]


def code_run(text: str) -> list[Json]:
    output = {"stdout": text, "stderr": text, "return_code": 0, "content": []}
    editor = "text_editor_code_execution"
    viewed = {"type": f"{editor}_view_result", "file_type": "text", "content": text}
    failed = {"type": f"{editor}_tool_result_error", "error_code": "file_not_found", "error_message": text}
    return [
        *_ran(editor, {"command": "view"}, failed, "c"),
        *_ran("code_execution", {"code": f"# {text}"}, {"type": "code_execution_result", **output}),
        *_ran("bash_code_execution", {"command": "ls"}, {"type": "bash_code_execution_result", **output}),
        *_ran(editor, {"command": "view"}, viewed),
        *_ran(
            editor, {"command": "str_replace"}, {"type": f"{editor}_str_replace_result", "lines": [text]}, "b"
        ),
    ]
