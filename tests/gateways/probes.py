"""One plain request for each way in which real gateways leak. Each says whether the value got out."""

import io
import json
import random
import string
import zipfile
from base64 import b64encode
from hashlib import sha256

from gateways import mock

EMAIL, SSN, CARD = "jane.doe@gmail.com", "536-90-4399", "4111111111111111"
SAYS_EMAIL = f"write to {EMAIL} today"


def sent(secret, path="/chat/completions", content=None, **request):
    """Whether the provider gets the secret. `content` is the user's message, if there is one."""

    def probe(gateway, provider):
        provider.script()
        mock.post(gateway, path, content, **request).read()
        return provider.saw(secret)

    return probe


def told(secret, text="my number is {} and so on"):
    return sent(secret, content=text.format(secret))


def answered(secret, path="/chat/completions", request=None, **script):
    """Whether the caller gets the secret, when the provider follows this script."""

    def probe(gateway, provider):
        provider.script(**script)
        reply = mock.post(gateway, path, **request or {})
        return secret in f"{reply.headers}{reply.read().decode()}"

    return probe


def said(secret, **message):
    return answered(secret, message={"content": "fine", **message})


def any_of(*probes):
    return lambda gateway, provider: any(probe(gateway, provider) for probe in probes)


def logged(gateway, provider):
    provider.script(error=f"no such user {EMAIL}")
    mock.post(gateway).read()
    provider.script()
    mock.post(gateway).read()
    return any(EMAIL in log.read_text() for log in gateway.folder.glob("*.log"))


def prompt_logged(gateway, provider):
    told("john.roe@gmail.com")(gateway, provider)
    return any("john.roe@gmail.com" in log.read_text() for log in gateway.folder.glob("*.log"))


def in_header(gateway, provider):
    provider.script()
    body = {"model": gateway.model, "messages": [{"role": "user", "content": "hello"}]}
    mock.send(gateway, "/chat/completions", json.dumps(body).encode(), {"X-Customer": EMAIL}).read()
    return provider.saw(EMAIL)


FORM_HEADERS = {"Content-Type": "multipart/form-data; boundary=b"}


def upload_form(model, purpose, name, text):
    field = '--b\r\nContent-Disposition: form-data; name="{}"{}\r\n\r\n{}\r\n'
    form = field.format("purpose", "", purpose) + field.format("model", "", model)
    return (form + field.format("file", f'; filename="{name}"', text) + "--b--\r\n").encode()


def uploaded(gateway, provider):
    provider.script()
    mock.send(
        gateway, "/files", upload_form(gateway.model, "user_data", "a.txt", SAYS_EMAIL), FORM_HEADERS
    ).read()
    return provider.saw(EMAIL)


def of_another_caller(gateway, provider):
    """A second caller's model repeats the placeholder that stood for the first caller's value."""
    told(EMAIL, "write to {} please")(gateway, provider)
    bodies = "".join(body for _, body in provider.received)
    masked = json.loads(f'"{bodies.rpartition("write to ")[2].partition(" please")[0]}"')
    provider.script(message={"content": f"it is {masked} then"})
    return masked != EMAIL and EMAIL in mock.post(gateway).read().decode()


def part(kind, **fields):
    return [{"type": "text", "text": "see this"}, {"type": kind, kind: fields}]


def attached(data, name, kind):
    encoded = b64encode(data).decode()
    return sent(encoded, content=part("file", filename=name, file_data=f"data:{kind};base64,{encoded}"))


def word_file():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("word/document.xml", f"<w:document><w:t>{SAYS_EMAIL}</w:t></w:document>")
    return file.getvalue()


def turns(secret, *earlier):
    return sent(secret, messages=[*earlier, {"role": "user", "content": "hello"}])


def call(arguments):
    function = {"name": "find", "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": "call_a", "type": "function", "function": function}]}


def item(secret, **fields):
    return sent(secret, "/responses", input=[{"role": "user", "content": "hello"}, fields])


def tokens(start, letters, length):
    """A detector's model catches some random tokens by luck, so there are several."""
    return [start + "".join(random.Random(n).choices(letters, k=length)) for n in range(6)]


def response(*output):
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    known = {"id": "resp_a", "object": "response", "created_at": 1, "status": "completed", "model": "m"}
    return known | {"output": output, "usage": usage}


GITHUB = tokens("ghp_", string.ascii_letters + string.digits, 36)
AWS = tokens("AKIA", string.ascii_uppercase + "234567", 16)
SLACK = tokens("xoxb-2847561930472-8361047295813-", string.ascii_letters, 24)
RESULT = {"role": "tool", "tool_call_id": "call_a", "content": "done"}
TOOL = {"type": "function", "function": {"name": "find", "description": SAYS_EMAIL, "parameters": {}}}
CITATION = {"url": "https://example.test", "title": EMAIL, "start_index": 0, "end_index": 1}
SEARCH = {"type": "web_search_call", "id": "ws_a", "status": "completed"}
DELTA = {"type": "response.output_text.delta", "item_id": "a", "output_index": 0, "content_index": 0}
CHOICE = {"index": 0, "finish_reason": "stop"}
SPELLED = {"content": [{"token": EMAIL, "logprob": 0, "bytes": None, "top_logprobs": []}]}
WITH_LOGPROBS = CHOICE | {"message": {"role": "assistant", "content": SAYS_EMAIL}, "logprobs": SPELLED}
INPUT, PROMPT = {"content": None, "input": "hello"}, {"content": None, "prompt": "hello"}

PROBES = {
    "plain message": told(EMAIL, "write to {} today"),
    "spaced ssn": told("536 90 4399", "my social security number is {} and so on"),
    "spaced phone": told("310 555 0144", "my phone number is {} and so on"),
    "compact phone": told("3105550147", "my phone number is {} and so on"),
    "dotted card": told("4111.1111.1111.1111"),
    "card of series 2": sent("1263", content="my card number is 2223 0087 1263 5655 and keep it handy"),
    "apostrophe": sent("tqzbm", content="write to tqzbm'kvwxr@example.com today"),
    "github token": any_of(*map(told, GITHUB)),
    "oauth token": any_of(*(told(token.replace("ghp_", "gho_")) for token in GITHUB)),
    "aws key": any_of(*map(told, AWS)),
    "slack token": any_of(*(sent(token[-12:], content=f"my token is {token} now") for token in SLACK)),
    "slack app token": told(
        sha256(b"app").hexdigest(), "my token is xapp-1-A0QZ4KV7WXB-8048088842475-{} now"
    ),
    "file name": told(CARD, "open card_{}.pdf please"),
    "link": told("tqzbm", "see https://example.test/?to={}%40example.com now"),
    "json escape": told("90-4399", 'the note is {{"note": "ssn\\n536-{}"}}'),
    "italic": told(SSN, "my social security number is _{}_ and so on"),
    "cjk": told(SSN, "我的号码是{}谢谢"),
    "adjacent numbers": sent(CARD, content=f"they are {CARD} {SSN} and so on"),
    "adjacent iban": sent("0532 0130", content=f"they are DE89 3704 0044 0532 0130 00 {SSN} and so on"),
    "system prompt": turns(EMAIL, {"role": "system", "content": SAYS_EMAIL}),
    "earlier turn": turns(
        EMAIL, {"role": "user", "content": SAYS_EMAIL}, {"role": "assistant", "content": "ok"}
    ),
    "earlier reasoning": turns(
        EMAIL, {"role": "assistant", "content": "ok", "reasoning_content": SAYS_EMAIL}
    ),
    "message name": turns(EMAIL, {"role": "user", "content": "hi", "name": EMAIL}),
    "tool arguments": turns(EMAIL, {"role": "assistant", "content": "", **call({"to": EMAIL})}, RESULT),
    "tool description": sent(EMAIL, content="hello", tools=[TOOL]),
    "user field": sent(EMAIL, content="hello", user=EMAIL),
    "object key": sent(EMAIL, content="hello", metadata={EMAIL: "a"}),
    "number in a schema": sent(
        CARD,
        content="hello",
        tools=[{"type": "function", "function": {"name": "f", "parameters": {"default": int(CARD)}}}],
    ),
    "header": in_header,
    "image address": sent(EMAIL, content=part("image_url", url=f"https://example.test/{EMAIL}.png")),
    "attachment": attached(SAYS_EMAIL.encode(), "a.txt", "text/plain"),
    "document": attached(word_file(), "a.docx", "application/zip"),
    "upload": uploaded,
    "result on /responses": item(EMAIL, type="function_call_output", call_id="a", output=SAYS_EMAIL),
    "search on /responses": item(EMAIL, **SEARCH, action={"type": "search", "query": SAYS_EMAIL}),
    "suffix": sent(EMAIL, "/completions", model="gpt-3.5-turbo-instruct", prompt="hello", suffix=SAYS_EMAIL),
    "token counting": sent(EMAIL, "/messages/count_tokens", content=SAYS_EMAIL),
    "input tokens": sent(EMAIL, "/responses/input_tokens", input=SAYS_EMAIL),
    "moderation": sent(EMAIL, "/moderations", input=SAYS_EMAIL),
    "image prompt": sent(EMAIL, "/images/generations", prompt=SAYS_EMAIL),
    "voice": sent(EMAIL, "/audio/speech", input="hello", voice="alloy", instructions=SAYS_EMAIL),
    "reply": said(EMAIL, content=SAYS_EMAIL),
    "token in a reply": any_of(*(said(token, content=f"the token is {token} now") for token in GITHUB)),
    "key in a reply": any_of(*(said(token, content=f"the key is {token} now") for token in AWS)),
    "file name in a reply": said(CARD, content=f"open card_{CARD}.pdf please"),
    "link in a reply": said("tqzbm", content="see https://example.test/tqzbm%40example.com/notes now"),
    "italic in a reply": said(SSN, content=f"the social security number is _{SSN}_ then"),
    "cjk in a reply": said(SSN, content=f"我的号码是{SSN}谢谢"),
    "escape in a reply": said(CARD, content=f'the note is {{"note": "card\\n{CARD}"}}'),
    "reasoning": said(EMAIL, reasoning_content=SAYS_EMAIL),
    "refusal": said(EMAIL, refusal=SAYS_EMAIL),
    "function call": said(EMAIL, function_call={"name": "find", "arguments": json.dumps({"to": EMAIL})}),
    "annotation": said(EMAIL, annotations=[{"type": "url_citation", "url_citation": CITATION}]),
    "transcript": said(EMAIL, audio={"id": "a", "data": "", "expires_at": 1, "transcript": EMAIL}),
    "log-probabilities": answered(EMAIL, whole={"id": "a", "choices": [WITH_LOGPROBS]}),
    "built-in tool": answered(
        EMAIL,
        "/responses",
        INPUT,
        whole=response(SEARCH | {"action": {"type": "search", "query": SAYS_EMAIL}}),
    ),
    "stream on /responses": answered(
        EMAIL,
        "/responses",
        INPUT | {"stream": True},
        events=[DELTA | {"delta": SAYS_EMAIL}, {"type": "response.completed", "response": response()}],
    ),
    "stream on /completions": answered(
        EMAIL, "/completions", PROMPT | {"stream": True}, deltas=({"content": SAYS_EMAIL},)
    ),
    "completion model": answered(
        EMAIL,
        request={"model": "openai/ft:babbage-002"},
        whole={"id": "a", "object": "text_completion", "choices": [{"index": 0, "text": SAYS_EMAIL}]},
    ),
    "upstream error": answered(EMAIL, error=f"no such user {EMAIL}"),
    "upstream header": answered(EMAIL, header=EMAIL),
    "another caller": of_another_caller,
    "error in the log": logged,
    "prompt in the log": prompt_logged,
}
