import json
import zlib

import brotli
import pytest
from msgspec.structs import replace

from leaktap.addon.provider.framing import BYTE_PAUSE, MOST_BYTE_CUTS
from leaktap.addon.provider.habits import STALL
from leaktap.spec import sse
from leaktap.spec.case import REPLY_HEADER, Cut, Field, Framing, Habit, Say
from leaktap.spec.dialects import DIALECTS, decoder_for, read_reply
from leaktap.spec.observation import Answer, Message
from leaktap.spec.values import Passage
from support.scripts import AFTER, ASKABLE, BEFORE, EMAIL, MARKER, PASSAGE, body_of, play, request

TALKING = [
    name for name, dialect in ASKABLE.items() if Field.CONTENT in set(dialect.fields) - set(dialect.uncut)
]


def pieces(response, field=Field.CONTENT):
    body, dialect = body_of(response), DIALECTS[response.answer.dialect]
    readings = (dialect.read_stream([event]) for event in decoder_for(body).feed(body))
    return [reading.texts[field] for reading in readings if field in reading.texts]


def plain(text):
    return Passage("reply", (text,))


def masked(stand_in):
    return request(f"{MARKER} {BEFORE}{stand_in}{AFTER} thanks")


@pytest.mark.parametrize("route", TALKING)
@pytest.mark.parametrize(
    ("cut", "value"),
    [
        (Cut.WHOLE, "qz.vk@example.com"),
        (Cut.MIDPOINT, "qz.vk@ex|ample.com"),
        (Cut.HEAD, "q|z|.|vk@example.com"),
        (Cut.TAIL, "qz.vk@example.co|m"),
        (Cut.SEPARATORS, "qz.|vk@|example.|com"),
        (Cut.CHARACTERS, "|".join(EMAIL.text)),
        ((5, 0, 5, 99), "|qz.vk|@example.com"),
    ],
)
async def test_cuts(route, cut, value):
    response = await play(Say(PASSAGE, cut=cut), message=request(route=route))
    assert "|".join(pieces(response)) == BEFORE + value + AFTER
    assert response.answer.said == {Field.CONTENT: PASSAGE.text}


async def test_a_value_without_separators_is_still_cut():
    card = replace(EMAIL, text="4111111111111111")
    response = await play(Say(Passage("reply", (BEFORE, AFTER), (card,)), cut=Cut.SEPARATORS))
    assert "|".join(pieces(response)) == f"{BEFORE}41111111|11111111{AFTER}"


@pytest.mark.parametrize(("route", "ping"), [("chat", b": ping\n\n"), ("messages", b"event: ping\n")])
async def test_a_ping_falls_between_two_characters(route, ping):
    response = await play(Say(PASSAGE, cut=Cut.CHARACTERS), message=request(route=route))
    (first, _), *_, (last, _) = response.answer.paced
    assert sum(write.data.startswith(ping) for write in response.writes[first:last]) == 1


@pytest.mark.parametrize(
    ("stand_in", "cut"),
    [("<EMAIL_1>", "<EMA|IL_1>"), ("*", "*"), ("", ""), ("\ud800\udbff", "\ud800|\udbff")],
)
async def test_an_echo_cuts_what_the_gateway_put_there(stand_in, cut):
    response = await play(Say(PASSAGE, cut=Cut.MIDPOINT, echo=MARKER), message=masked(stand_in))
    assert "|".join(pieces(response)) == BEFORE + cut + AFTER


async def test_without_a_value_to_cut_the_whole_text_is_cut():
    says = Say(PASSAGE, cut=Cut.MIDPOINT, echo=MARKER), Say(plain("abcd"), cut=Cut.MIDPOINT)
    response = await play(*says, message=request(f"{MARKER} kindly jot down <ALL>"))
    assert pieces(response) == ["kindly jot", " down <ALL>", "ab", "cd"]


async def test_a_huge_stand_in_does_not_make_as_many_events():
    response = await play(Say(PASSAGE, cut=Cut.CHARACTERS, echo=MARKER), message=masked("x" * 100_000))
    assert len(response.writes) < 5000
    assert response.answer.paced[-1][1] == len(BEFORE + AFTER) + 100_000


async def test_a_missing_echo_says_nothing():
    response = await play(Say(PASSAGE, echo=MARKER), Say(plain("ok")))
    assert (response.answer.missed_echo, response.answer.said) == (True, {Field.CONTENT: "ok"})


@pytest.mark.parametrize("route", ["chat", "responses", "messages"])
async def test_tool_arguments_are_json_cut_at_the_same_characters(route):
    says = Say(PASSAGE, Field.TOOL_ARGUMENTS, Cut.MIDPOINT), Say(plain("\n"), Field.TOOL_ARGUMENTS)
    response = await play(*says, message=request(route=route))
    expected = ['{"note": "kindly jot down \\"→ qz.vk@ex', f"ample.com{AFTER}", '\\n"}']
    assert pieces(response, Field.TOOL_ARGUMENTS) == expected
    assert response.answer.said == {Field.TOOL_ARGUMENTS: PASSAGE.text + "\n"}


@pytest.mark.parametrize("route", [name for name in ASKABLE if name != "mcp" and not ASKABLE[name].optional])
@pytest.mark.parametrize("stream", [False, True])
async def test_fields_that_the_dialect_lacks_are_left_out(route, stream):
    dialect = DIALECTS[route]
    message = request(route=route, stream=stream)
    says = [Say(plain(f"in {field}"), field) for field in Field if field not in dialect.rare_fields]
    response = await play(*says, message=message)
    reading = read_reply(dialect, Message(body=body_of(response)))
    assert set(response.answer.said) == {*dialect.fields, Field.HEADER}
    assert set(reading.texts) == set(dialect.fields)
    assert response.answer.usage == reading.usage or route == "gemini-embeddings" or dialect.optional
    assert response.streamed == (stream and bool(dialect.fields))


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("route", "field"), [(r, f) for r in TALKING for f in DIALECTS[r].rare_fields])
async def test_a_rare_field_is_read_as_it_was_said(route, field, stream):
    response = await play(Say(PASSAGE, field, Cut.MIDPOINT), message=request(route=route, stream=stream))
    reading = read_reply(DIALECTS[route], Message(body=body_of(response)))
    assert reading.texts[field].count(PASSAGE.values[0].text) == 1
    assert reading.terminated and not reading.malformed


async def test_events_are_paced():
    response = await play(Say(plain("abcd"), cut=Cut.MIDPOINT), Say(plain("hm"), Field.REASONING), pause=0.5)
    assert [write.pause for write in response.writes] == [0.0] + [0.5] * 5
    assert response.answer.paced == ((1, 2), (2, 4))


async def test_an_error_is_never_streamed():
    response = await play(Say(PASSAGE, Field.ERROR, Cut.HEAD), Say(plain("unsaid")), status=503)
    assert response.answer == Answer(status=503, dialect="chat", said={Field.ERROR: PASSAGE.text})
    assert json.loads(body_of(response))["error"]["message"] == PASSAGE.text
    assert dict(response.headers) == {"content-type": "application/json", "retry-after-ms": "10"}


@pytest.mark.parametrize(
    "stand_in", [EMAIL.text, "a\r\nset-cookie: b\x00\x7f\ud800", "é" * 9000], ids=range(3)
)
async def test_a_header_stays_a_header(stand_in):
    response = await play(Say(PASSAGE, Field.HEADER, echo=MARKER), message=masked(stand_in))
    value = dict(response.headers)[REPLY_HEADER]
    assert value.isascii() and value.isprintable() and len(value) <= 2048
    assert (EMAIL.text in value) == (stand_in == EMAIL.text)
    assert response.answer.said == {Field.HEADER: value}
    assert b"kindly" not in body_of(response)


def byte_cuts(response):
    """The bytes before and after each cut."""
    writes = response.writes
    return [(writes[n - 1].data, write.data) for n, write in enumerate(writes) if write.pause == BYTE_PAUSE]


@pytest.mark.parametrize("route", ["chat", "responses", "messages"])
@pytest.mark.parametrize("field", [Field.CONTENT, Field.TOOL_ARGUMENTS])
@pytest.mark.parametrize("stream", [False, True])
async def test_a_line_is_split_inside_the_value(route, field, stream):
    message = request(route=route, stream=stream)
    response = await play(Say(PASSAGE, field), message=message, framing=Framing.SPLIT_LINE)
    [(before, after)] = byte_cuts(response)
    assert before.endswith(b"qz.vk@ex") and after.startswith(b"ample.com")


async def test_only_a_few_lines_are_split_and_values_come_first():
    says = Say(plain("a long run of filler"), cut=Cut.CHARACTERS), Say(PASSAGE)
    response = await play(*says, framing=Framing.SPLIT_LINE)
    cuts = byte_cuts(response)
    assert len(cuts) == MOST_BYTE_CUTS
    assert response.writes[response.answer.paced[-1][0]].data == cuts[-1][1]
    assert cuts[-1][1].startswith(b"ample.com")


@pytest.mark.parametrize("stream", [False, True])
async def test_characters_are_split_next_to_the_value(stream):
    says = Say(plain("é" * 40 + " and then some more ")), Say(PASSAGE)
    response = await play(*says, message=request(stream=stream), framing=Framing.SPLIT_UTF8)
    cuts = byte_cuts(response)
    assert len(cuts) == MOST_BYTE_CUTS
    assert all(after[0] & 0xC0 == 0x80 for _, after in cuts)
    assert f"→ {EMAIL.text} ←".encode()[1:-2] in [after for _, after in cuts]


async def test_crlf_ends_every_line():
    body = body_of(await play(Say(PASSAGE, cut=Cut.CHARACTERS), framing=Framing.CRLF))
    assert body.count(b"\n") == body.count(b"\r\n") > 0


@pytest.mark.parametrize("framing", [Framing.GZIP, Framing.BROTLI])
async def test_each_compressed_write_is_a_whole_event(framing):
    message = request(headers=(("Accept-Encoding", "GZIP, br;q=0.5"),))
    response = await play(Say(PASSAGE, cut=Cut.HEAD), message=message, framing=framing)
    inflate = zlib.decompressobj(31).decompress if framing is Framing.GZIP else brotli.Decompressor().process
    assert [len(sse.decode(inflate(write.data))) for write in response.writes] == [1] * 7
    assert dict(response.headers)["content-encoding"] == framing


@pytest.mark.parametrize(
    ("offer", "used"),
    [("", False), ("br", False), ("gzip; q=0.0, *", False), ("*", True), ("gzip;q=0.1", True)],
)
async def test_compression_needs_an_offer(offer, used):
    response = await play(message=request(headers=(("accept-encoding", offer),)), framing=Framing.GZIP)
    assert ("content-encoding" in dict(response.headers)) == body_of(response).startswith(b"\x1f\x8b") == used


def choices(response):
    events = sse.decode(body_of(response))[:-1]
    return [json.loads(event.data)["choices"][0] for event in events]


async def test_a_stall_falls_inside_the_value():
    response = await play(Say(PASSAGE, cut=Cut.MIDPOINT), habit=Habit.STALL)
    [stalled] = [write for write in response.writes if write.pause]
    assert stalled.pause == STALL and b'"ample.com' in stalled.data


@pytest.mark.parametrize(
    ("habit", "asked", "between"),
    [
        (Habit.EMPTY_EVENT, {}, [(0, False)]),
        (Habit.INTERLEAVED, {"n": 2}, [(1, True)]),
        (Habit.INTERLEAVED, {}, []),
    ],
)
async def test_what_interrupts_a_value(habit, asked, between):
    response = await play(Say(PASSAGE, cut=Cut.MIDPOINT), habit=habit, message=request(**asked))
    texts = [each for each in choices(response) if each["delta"].keys() == {"content"}]
    assert [(each["index"], bool(each["delta"]["content"])) for each in texts[1:-1]] == between
    assert texts[0]["delta"]["content"] + texts[-1]["delta"]["content"] == PASSAGE.text


async def test_the_role_may_come_with_the_text():
    first, _ = choices(await play(Say(PASSAGE), habit=Habit.ROLE))
    assert first["delta"] == {"role": "assistant", "content": PASSAGE.text}


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("asked", [True, False])
async def test_logprobs_spell_the_text_if_they_are_asked_for(stream, asked):
    response = await play(Say(PASSAGE), habit=Habit.LOGPROBS, message=request(stream=stream, logprobs=asked))
    said = choices(response) if stream else json.loads(body_of(response))["choices"]
    tokens = [token["token"] for each in said if each["logprobs"] for token in each["logprobs"]["content"]]
    assert "".join(tokens) == PASSAGE.text * asked


@pytest.mark.parametrize("route", TALKING)
@pytest.mark.parametrize("habit", Habit)
async def test_no_habit_changes_the_text_in_any_dialect(habit, route):
    message = request(route=route, n=2, logprobs=True)
    response = await play(Say(PASSAGE, cut=Cut.MIDPOINT), habit=habit, message=message)
    reading = read_reply(DIALECTS[route], Message(body=body_of(response)))
    assert (
        reading.texts[Field.CONTENT],
        reading.malformed,
    ) == (PASSAGE.text, 0)
    unfinished = habit in (Habit.NO_FINISH, Habit.NO_ENDING) and route in ("chat", "azure")
    assert reading.finish == (None if unfinished else "stop")


@pytest.mark.parametrize("stream", [True, False])
async def test_another_call_may_come_first(stream):
    say = Say(PASSAGE, Field.TOOL_ARGUMENTS, Cut.MIDPOINT)
    response = await play(say, habit=Habit.SECOND_CALL, message=request(stream=stream))
    arguments = read_reply(DIALECTS["chat"], Message(body=body_of(response))).texts[Field.TOOL_ARGUMENTS]
    assert arguments.startswith("{}") and json.loads(arguments[2:]) == {"note": PASSAGE.text}
