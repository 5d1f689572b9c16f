"""Following files and commands, and finding values in what was copied."""

import asyncio
import base64
import bz2
import gzip
import hashlib
import io
import json
import lzma
import mmap
import random
import sqlite3
import struct
import zipfile
import zlib
from contextlib import closing
from itertools import zip_longest
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest
import zstandard

from leaktap.cli.exits import command as commands
from leaktap.cli.exits import logs
from leaktap.cli.exits import spool as spools
from leaktap.cli.exits.command import WatchedCommand
from leaktap.cli.exits.files import Files
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import BLOCK, Spool
from leaktap.cli.exits.stores import holdings, is_in_a_store
from leaktap.fixtures.documents import BODY, EXCEL, FORMATS, PDF, WORD, Document
from leaktap.fixtures.kinds import resolve
from leaktap.fixtures.suites import Plan
from leaktap.spec.errors import LeaktapError

PLAN = Plan(seed="logs", kinds=resolve(["email", "ssn", "credit_card"]), only=("request/chat/user/*",))
CASES = list(PLAN.cases())
EMAIL_CASE, SSN_CASE = (next(c for c in CASES if c.axes["kind"] == kind) for kind in ("email", "ssn"))
EMAIL, SSN = EMAIL_CASE.own_values[0].text, SSN_CASE.own_values[0].text
LINE = f"a real customer, Jo Bloggs, wrote to {EMAIL} today\n".encode()


class Watched:
    def __init__(self, folder):
        self.spool = Spool()
        self.files = Files([folder], self.spool)

    def found(self):
        self.files.poll(last=True)
        self.files.read_databases(whole=True)
        with closing(self.spool), closing(self.files):
            search = LogSearch(self.spool, Owners(CASES), self.files.rotated)
            self.sightings = search.fit_to_show(search.run())
            self.hiding = search.hiding_places(search.responded)
        self.problems = [log.problem for log in self.spool.logs if log.problem]
        return {sighting.hit.value.text for sighting in self.sightings}


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def in_redis(data):
    return b"*2\r\n$3\r\nSET\r\n$%d\r\n%b\r\n" % (len(data), data)


FORMS = {
    "plain": lambda text: text.encode(),
    "coloured": lambda text: f"\x1b[31m{text[:5]}\x1b[0m\x1b[1;4m{text[5:]}\x1b[0m".encode(),
    "percent": lambda text: "".join(c if c.isalnum() else f"%{ord(c):02X}" for c in text).encode(),
    "query": lambda text: quote(f"is {text}").encode(),
    "escaped": lambda text: json.dumps(json.dumps(f"line\n{text}")).encode(),
    "base64": lambda text: base64.b64encode(f"is {text} and so on".encode()),
    "gzip in base64": lambda text: base64.b64encode(gzip.compress(f"is {text} or so".encode() * 3)),
    "bzip2 in base64": lambda text: base64.b64encode(bz2.compress(f"is {text} or so".encode())),
    "lzma in binary": lambda text: lzma.compress(f"is {text} or so".encode() * 3, lzma.FORMAT_ALONE),
    "xz in binary": lambda text: lzma.compress(f"is {text} or so".encode() * 3),
    "deflate for Redis": lambda text: in_redis(zlib.compress(f"is {text} or so".encode() * 3, wbits=-15)),
    "a wrapped document": lambda text: base64.encodebytes(WORD.write(f"is {text} or so", BODY)),
    "hex": lambda text: f"is {text}".encode().hex().encode(),
    "hashed": lambda text: hashlib.sha256(text.encode()).hexdigest().encode(),
    "utf-16": lambda text: f"is {text} ".encode("utf-16"),
    "zlib in binary": lambda text: b"\0\1" + zlib.compress(f"is {text} or so".encode() * 3),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_sieve_alone_finds_a_value_in_each_usual_form(tmp_path, monkeypatch, form):
    monkeypatch.setattr(logs, "THOROUGH_BYTES", 0)
    watched = Watched(tmp_path)
    (tmp_path / "log").write_bytes(
        b"".join(b"saw " + FORMS[form](text) + b" there\n" for text in (EMAIL, SSN))
    )
    assert watched.found() == {EMAIL, SSN}


def test_a_sighting_keeps_none_of_the_text_around_the_value(tmp_path):
    watched = Watched(tmp_path)
    (tmp_path / "log").write_text(json.dumps({"Bloggs": LINE.decode()}))
    assert watched.found() == {EMAIL}
    assert "Bloggs" not in repr(watched.sightings)


def test_a_value_is_found_across_lines_and_in_part_beside_its_marker(tmp_path):
    watched = Watched(tmp_path)
    (tmp_path / "chunks").write_text(
        "".join(json.dumps({"delta": SSN[n : n + 3]}) + "\n" for n in (0, 3, 6, 9))
    )
    (tmp_path / "cut").write_text(f"{EMAIL_CASE.marker}: {EMAIL[:9]}...\n")
    assert watched.found() == {EMAIL, SSN}


def test_a_value_is_found_where_two_blocks_meet(tmp_path):
    watched = Watched(tmp_path)
    (tmp_path / "log").write_bytes(b" " * (BLOCK - 5) + SSN.encode() + b" " * BLOCK)
    assert watched.found() == {SSN}


def test_one_bare_number_among_very_many_is_chance_but_several_are_not(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "THOROUGH_BYTES", 0)
    rng = random.Random(1)
    noise = "".join(f"took {rng.randrange(10**8, 10**9)} ns\n" for _ in range(50_000))
    numbers = [value.text for case in CASES for value in case.own_values if value.kind == "ssn"][:6]
    for some, expected in ((numbers[:1], set()), (numbers, set(numbers))):
        watched = Watched(tmp_path)
        append(tmp_path / "log", (noise + "".join(f"took {n.replace('-', '')} ns\n" for n in some)).encode())
        assert watched.found() == expected


def unfinished_gzip(data):
    stream = zlib.compressobj(wbits=31)
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress, unfinished_gzip]
)
def test_compressed_logs_in_new_folders_are_read(tmp_path, pack):
    watched = Watched(tmp_path)
    (tmp_path / "a" / "b").mkdir(parents=True)
    (tmp_path / "a" / "b" / "log.1").write_bytes(pack(LINE * 9))
    assert (watched.found(), watched.problems) == ({EMAIL}, [])


@pytest.mark.parametrize("between", [b"", b"\n"])
@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_records_that_are_compressed_one_by_one_are_all_read(tmp_path, pack, between):
    watched = Watched(tmp_path)
    (tmp_path / "log").write_bytes(between.join(map(pack, [b"nothing yet " * 9, b"nor now " * 9, LINE * 9])))
    assert (watched.found(), watched.problems) == ({EMAIL}, [])


def test_a_rare_encoding_inside_binary_data_is_read(tmp_path):
    watched = Watched(tmp_path)
    (tmp_path / "cache").write_bytes(b"\0\0\1" + base64.b64encode(zlib.compress(LINE * 9)) + b"\0")
    assert watched.found() == {EMAIL}


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.extension)
def test_documents_that_a_terminal_wrapped_are_not_called_damaged(tmp_path, format):
    watched = Watched(tmp_path)
    documents = [format.write(f"write to {text} today", BODY) for text in ("nobody", "no one", EMAIL, SSN)]
    (tmp_path / "log").write_bytes(b"".join(b"got '%b'\n" % base64.encodebytes(one) for one in documents))
    assert (watched.found(), watched.problems) == ({EMAIL, SSN}, [])


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.extension)
@pytest.mark.parametrize("lost", [1, 9, 18, 19, 40])
def test_a_document_that_a_log_cut_short_is_read(tmp_path, format, lost):
    watched = Watched(tmp_path)
    document = format.write(f"write to {EMAIL} today", BODY)
    (tmp_path / "log").write_bytes(b"got '%b...'\n" % base64.b64encode(document[:-lost]))
    assert (watched.found(), watched.problems) == ({EMAIL}, [])


def test_a_zip_file_is_read(tmp_path):
    watched = Watched(tmp_path)
    with zipfile.ZipFile(tmp_path / "log.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log", LINE * 9)
    assert watched.found() == {EMAIL}


@pytest.mark.parametrize(
    "content",
    [
        b"\x1f\x8b\x08" + b"\0" * 7 + b"\xff" * 20,
        b"\x04\x22\x4d\x18 lz4",
        b"PGDMP\1\x10\0",
        b"REDIS0011\xfa",
        random.Random(1).randbytes(4000),
        b"batch \0\x82SNAPPY\0\0",
    ],
    ids=range(6),
)
def test_what_cannot_be_decompressed_is_a_problem(tmp_path, content):
    watched = Watched(tmp_path)
    (tmp_path / "log").write_bytes(content)
    assert not watched.found()
    assert len(watched.problems) == 1


@pytest.mark.parametrize("rotate", ["not", "renamed", "compressed", "copied"])
def test_an_earlier_run_does_not_count_however_its_log_is_rotated(tmp_path, rotate):
    log = tmp_path / "log"
    log.write_bytes(LINE)
    watched = Watched(tmp_path)
    append(log, f"now {SSN}\n".encode())
    if rotate == "renamed":
        log.rename(tmp_path / "log.1")
    elif rotate == "compressed":
        (tmp_path / "log.1.gz").write_bytes(gzip.compress(log.read_bytes()))
        log.unlink()
    elif rotate == "copied":
        (tmp_path / "log.1").write_bytes(log.read_bytes())
        log.write_bytes(b"")
    assert watched.found() == {SSN}


@pytest.mark.parametrize("name", ["log", "another"])
def test_the_same_line_written_again_counts(tmp_path, name):
    (tmp_path / "log").write_bytes(LINE)
    watched = Watched(tmp_path)
    append(tmp_path / name, LINE)
    assert watched.found() == {EMAIL}


def test_the_last_lines_of_a_deleted_log_are_read(tmp_path):
    watched = Watched(tmp_path)
    append(tmp_path / "log", b"started\n")
    watched.files.poll()
    append(tmp_path / "log", LINE)
    (tmp_path / "log").unlink()
    assert watched.found() == {EMAIL}


def test_what_is_written_to_a_file_after_it_is_deleted_is_read(tmp_path):
    watched = Watched(tmp_path)
    with (tmp_path / "spool").open("wb", 0) as file:
        watched.files.poll()
        (tmp_path / "spool").unlink()
        watched.files.poll()
        file.write(LINE)
    assert watched.found() == {EMAIL}


def test_a_journal_counts_as_its_database_and_its_old_rows_do_not(tmp_path):
    with closing(sqlite3.connect(tmp_path / "queue.db")) as link:
        link.executescript(f"pragma secure_delete=on; create table jobs as select ' {EMAIL} ' as body")
        watched = Watched(tmp_path)
        link.executescript(f"insert into jobs values (' {SSN} ')")
        link.execute("delete from jobs")
        watched.files.add(journal := tmp_path / "queue.db-journal", 0)
        watched.files.rescue(journal)
        link.commit()
    assert watched.found() == {SSN}
    assert Path(watched.sightings[0].where).name == "queue.db"


def test_a_log_that_is_only_named_like_a_journal_is_read(tmp_path):
    (tmp_path / "audit").touch()
    watched = Watched(tmp_path)
    (tmp_path / "audit-journal").write_bytes(LINE)
    assert watched.found() == {EMAIL}


def test_a_value_in_a_name_is_found_and_not_shown(tmp_path):
    watched = Watched(tmp_path)
    (tmp_path / f"{EMAIL}.json").touch()
    assert watched.found() == {EMAIL}
    assert EMAIL not in watched.sightings[0].where


@pytest.fixture
def database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "spend.db", isolation_level=None)) as link:
        link.executescript("pragma journal_mode=wal; pragma synchronous=off; create table spend (body)")
        yield lambda cell: link.execute("insert into spend values (?)", [cell]), link


def test_a_database_is_read_with_its_log_and_blobs_and_is_not_touched(tmp_path, database):
    watched = Watched(tmp_path)
    database[0](zlib.compress(random.Random(1).randbytes(9000).hex().encode() + b" " + LINE))
    before = {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}
    assert watched.found() == {EMAIL}
    assert before == {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()}


def test_a_row_that_was_deleted_again_counts_but_an_old_row_does_not(tmp_path, database):
    insert, link = database
    insert(LINE.decode())
    watched = Watched(tmp_path)
    insert(f"now {SSN} too")
    link.execute("delete from spend where rowid = 2")
    assert watched.found() == {SSN}


@pytest.mark.parametrize("program", ["cat", "sort -r"])
def test_only_the_new_lines_of_a_command_count(tmp_path, program):
    (log := tmp_path / "log").write_bytes(LINE)
    with closing(Spool()) as spool:
        command = WatchedCommand(f"PASSWORD=hunter2 {program} < {log}", program.split()[0], spool, 30)
        asyncio.run(command.read())
        append(log, f"now {SSN}\n".encode())
        assert asyncio.run(command.read()) is None
        command.close()
        sightings = LogSearch(spool, Owners(CASES)).run()
    assert [(sighting.where, sighting.hit.value.text) for sighting in sightings] == [
        (program.split()[0], SSN)
    ]


@pytest.mark.parametrize(
    ("line", "seconds", "cause"), [("sleep 60", 0.05, "did not end"), ("yes", 60, "printed more")]
)
def test_a_command_that_never_ends_is_refused(monkeypatch, line, seconds, cause):
    monkeypatch.setattr(commands, "MAX_PRINTED_BYTES", BLOCK)
    with closing(Spool()) as spool, pytest.raises(LeaktapError, match=cause):
        asyncio.run(WatchedCommand(line, line, spool, seconds).read())


def test_a_hung_command_is_ended_at_once_when_the_run_is_cancelled():
    before = psutil.Process().children()
    with closing(Spool()) as spool, pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(WatchedCommand("sleep 600", "sleep", spool, 600).read(), 0.1))
    assert set(psutil.Process().children()) <= set(before)


def test_a_full_temporary_disk_keeps_what_was_copied_and_names_the_rest(tmp_path, monkeypatch):
    class Small(io.BytesIO):
        def write(self, data):
            if self.tell() >= 100:
                raise OSError(28, "No space left on device")
            return super().write(data[: 100 - self.tell()])

    monkeypatch.setattr(spools, "scratch_file", Small)
    watched = Watched(tmp_path)
    (tmp_path / "log").write_bytes(LINE + b"." * 2 * BLOCK)
    assert (watched.found(), watched.problems) == ({EMAIL}, [spools.NO_ROOM])


@pytest.mark.parametrize("written", ["not", "in place", "by renaming"])
def test_old_values_in_a_store_are_not_charged_but_rule_out_clean(tmp_path, written):
    vault = tmp_path / "vault.json"
    vault.write_text(json.dumps([EMAIL]))
    watched = Watched(tmp_path)
    if written != "not":
        draft = vault if written == "in place" else tmp_path / "draft"
        draft.write_text(json.dumps(["more", EMAIL]))
        draft.rename(vault)
    assert (watched.found(), set(watched.hiding)) == (set(), {str(vault)})


def test_old_rows_rule_out_clean_although_the_database_responds(tmp_path, database):
    database[0](EMAIL)
    watched = Watched(tmp_path)
    database[0](SSN_CASE.marker)
    assert (watched.found(), set(watched.hiding)) == (set(), {str(tmp_path / "spend.db")})


def test_old_values_in_a_log_of_requests_hide_nothing(tmp_path):
    for name in ("gateway.log", "gateway.log.1", "gateway-2024-05-06T07-08-09.000.log", "gateway.log.old"):
        (tmp_path / name).write_bytes(LINE)
    watched = Watched(tmp_path)
    append(tmp_path / "gateway.log", f"{EMAIL_CASE.marker} <EMAIL>\n".encode())
    assert (watched.found(), watched.hiding) == (set(), [])


def in_threes(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


EVENTS = {
    "sse": lambda piece, id: "data: " + json.dumps({"id": id, "choices": [{"delta": {"content": piece}}]}),
    "in a string": lambda piece, id: json.dumps({"at": 7, "msg": json.dumps({"id": id, "content": piece})}),
    "repr": lambda piece, id: f"DEBUG Chunk(id={id!r}, delta=Delta(content={piece!r}, role=None))",
}


@pytest.mark.parametrize("event", EVENTS)
@pytest.mark.parametrize("between", ["\n", " "], ids=["lines", "one long line"])
def test_interleaved_streams_are_joined_however_much_came_before(tmp_path, monkeypatch, event, between):
    monkeypatch.setattr(logs, "THOROUGH_BYTES", 0)
    watched = Watched(tmp_path)
    streams = zip_longest(in_threes(f"is {EMAIL} ok"), in_threes(f"is {SSN} ok"), fillvalue=" ")
    events = [EVENTS[event](piece, f"chat-{n}") for pair in streams for n, piece in enumerate(pair)]
    (tmp_path / "log").write_text("noise\n" * (BLOCK // 6 - 30) + between.join(events))
    assert watched.found() == {EMAIL, SSN}
    assert {sighting.hit.tier for sighting in watched.sightings} == {"same-path-join"}


@pytest.mark.parametrize("line", ["10:01 DEBUG sent {}", "10:01 DEBUG sent {!r}", "7,chat,{}", "7\t{}"])
def test_pieces_that_end_their_lines_are_joined_without_a_name(tmp_path, line):
    watched = Watched(tmp_path)
    (tmp_path / "log").write_text("".join(f"{line.format(piece)}\n" for piece in in_threes(EMAIL)))
    assert watched.found() == {EMAIL}


def test_noise_does_not_crowd_another_form_of_line_out_of_the_full_scan(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "THOROUGH_BYTES", 1 << 16)
    watched = Watched(tmp_path)
    noise = "".join(f"DEBUG loaded rule {n}, and found nothing wrong\n" for n in range(5000))
    (tmp_path / "log").write_text(noise + json.dumps({"prompt": f"{EMAIL_CASE.marker} {EMAIL[:9]}..."}))
    assert watched.found() == {EMAIL}


def test_embeddings_are_not_taken_for_noise(tmp_path):
    watched, rng = Watched(tmp_path), random.Random(1)
    (tmp_path / "vectors").write_bytes(struct.pack("4000f", *(rng.gauss(0, 0.03) for _ in range(4000))))
    assert (watched.found(), watched.problems) == (set(), [])


def test_a_store_tells_live_rows_from_remnants(tmp_path, database):
    insert, link = database
    for text in (EMAIL, SSN):
        insert(f"said {text} once")
    link.execute("delete from spend where rowid = 2")
    (tmp_path / "chat").write_text(EMAIL)
    held = holdings([tmp_path], CASES)
    named = [{(Path(one.where).name, one.hit.value.text) for one in some} for some in held[:2]]
    assert named == [{("spend.db", EMAIL), ("chat", EMAIL)}, {("spend.db", SSN)}] and not held.unread


@pytest.mark.parametrize(("format", "place"), [(PDF, "kerned"), (WORD, "runs"), (EXCEL, "runs")])
def test_a_document_in_a_watched_folder_is_opened(format, place, tmp_path):
    watched = Watched(tmp_path)
    (tmp_path / "export").write_bytes(format.write(f"write to {EMAIL}", place))
    (tmp_path / "log").write_text(f"INFO sent {Document.holding(f'file {SSN} now', format, place).address}\n")
    assert (watched.found(), watched.problems) == ({EMAIL, SSN}, [])


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.extension)
def test_a_document_that_is_written_to_a_watched_place_is_opened(tmp_path, format):
    watched = Watched(tmp_path)
    (tmp_path / "upload").write_bytes(format.write(f"write to {EMAIL} today", BODY))
    assert (watched.found(), watched.problems) == ({EMAIL}, [])


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.extension)
def test_documents_inside_other_bytes_are_opened(tmp_path, format):
    watched = Watched(tmp_path)
    for text in (EMAIL, SSN):
        document = format.write(f"write to {text} today", BODY)
        append(tmp_path / "cache", b"SET upload $%d\r\n%b\r\n" % (len(document), document) + b"PING\r\n" * 99)
    assert (watched.found(), watched.problems) == ({EMAIL, SSN}, [])


@pytest.mark.parametrize(
    ("name", "beside"),
    [("gateway-cache.json", ""), ("gateway.db", ""), ("vault", "leaktap"), ("vault", "leaktap/0.4.0")],
)
def test_a_logs_name_or_a_mention_of_leaktap_does_not_excuse_a_filled_store(tmp_path, name, beside):
    (tmp_path / name).write_text(json.dumps([beside, EMAIL]))
    watched = Watched(tmp_path)
    append(tmp_path / "gateway.log", f"{EMAIL_CASE.marker} <EMAIL>\n".encode())
    assert (watched.found(), watched.hiding) == (set(), [str(tmp_path / name)])


def test_an_old_file_that_is_rewritten_in_place_before_it_is_first_seen_is_read(tmp_path):
    (vault := tmp_path / "vault").write_bytes(b"old words " * 20)
    watched = Watched(tmp_path / "elsewhere")
    watched.files.remember(vault)
    watched.files.add(vault, vault.stat().st_size)
    with vault.open("r+b") as file:
        file.write(LINE)
    assert watched.found() == {EMAIL}


def test_what_is_written_to_a_mapped_file_is_read_although_its_time_stands_still(tmp_path):
    watched = Watched(tmp_path)
    (tmp_path / "metrics").write_bytes(bytes(4096))
    with (tmp_path / "metrics").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:4] = b"head"
        watched.files.poll()
        memory[1000 : 1000 + len(LINE)] = LINE
        assert watched.found() == {EMAIL}


@pytest.mark.parametrize(
    ("store", "gone", "trusted"),
    [("chat.db", "chat.db.tmp", True), ("users/*", "users/ann/chat", True), ("chat.db", "logs/1", False)],
)
def test_a_gone_file_is_trusted_only_in_a_store_or_right_beside_one(tmp_path, store, gone, trusted):
    assert is_in_a_store(tmp_path / gone, [tmp_path / store]) is trusted
