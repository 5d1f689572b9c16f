"""Whole checks of a gateway that leaktap starts, with no flag that says where to look."""

import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from leaktap.cli.engine import watch
from leaktap.cli.exits.arrivals import Arrivals
from leaktap.cli.exits.inventory import Inventory
from leaktap.cli.exits.logs import LogSearch
from leaktap.cli.exits.origins import Owners
from leaktap.cli.exits.spool import Spool
from leaktap.fixtures.gateways import SOUND
from leaktap.fixtures.gateways.call import error_reply
from support.cli import free_port, gateway
from support.hosted import checked
from support.reports import assert_adds_up
from support.sealing import listener, needs_a_seal
from support.watched import KEY, places, started

SEALED_OR_NOT = [
    pytest.param((), marks=needs_a_seal, id="sealed"),
    pytest.param(("--no-seal",), id="unsealed"),
]


@pytest.fixture(autouse=True)
def _on_a_machine_of_its_own(tmp_path, monkeypatch):
    for name in ("work", "HOME", "TMPDIR", "elsewhere"):
        (tmp_path / name).mkdir()
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "TMPDIR"))
    monkeypatch.chdir(tmp_path / "work")


def leaks(report):
    return {(one["exit"], one["where"]) for one in report["findings"]}


@pytest.mark.parametrize("seal", SEALED_OR_NOT)
def test_output_and_files_are_watched_by_default(tmp_path, seal):
    code = """
        print(masked); print(raw, file=sys.stderr)
        for name in ("near.log", "../HOME/history", "../TMPDIR/spill"):
            with open(name, "a") as file: file.write(raw)
        with open("masked.log", "a") as file: file.write(masked)
        held = globals().get("held") or open("../elsewhere/held", "a")
        print(raw, file=held, flush=True)
    """
    flags = started(code, *seal, "--flush-seconds", 0.5, "--save-flows", "run.flows")
    _, report = checked(tmp_path, *flags)
    far = [str(tmp_path / name) for name in ("HOME/history", "TMPDIR/spill", "elsewhere/held")]
    assert places(report) == dict.fromkeys(["stderr", "near.log", *far], "leak") | dict.fromkeys(
        ["stdout", "masked.log"], "clean"
    )
    assert report["sealed"] == (not seal) and ("without a seal" in report["reason"]) == bool(seal)
    assert checked(tmp_path, "run.flows", command="rescore")[1] == report


@pytest.mark.parametrize("seal", SEALED_OR_NOT)
def test_what_another_process_writes_is_not_charged(tmp_path, seal):
    """A service outside logs what it gets, and something else writes noise, both in the working folder."""

    def serve():
        while (link := server.accept()[0]) and (data := link.recv(65536)):
            log.write(data)
            Path("noise").write_bytes(os.urandom(5000))
            link.close()

    with socket.create_server(("127.0.0.1", 0)) as server, open("detector.log", "wb", 0) as log:
        threading.Thread(target=serve, daemon=True).start()
        address = server.getsockname()
        code = f"with socket.create_connection({address}) as link: link.sendall(raw.encode()); link.recv(1)"
        _, report = checked(tmp_path, *started(code, *seal, "--trust-host", f"127.0.0.1:{address[1]}"))
        socket.create_connection(address).close()
    assert b"@example" in Path("detector.log").read_bytes()
    assert report["verdict"] == "CLEAN" and not report["exits"][-1]["places"]


@needs_a_seal
def test_a_detector_gets_the_line_that_trusts_its_port_and_is_then_listed_with_what_it_got(tmp_path):
    with listener() as ((_, port), _):
        code = f"""
            with socket.create_connection(("127.0.0.1", {port})) as link:
                head = b"POST /analyze HTTP/1.1\\r\\nHost: a\\r\\nContent-Length: %d\\r\\n\\r\\n" % len(raw)
                link.sendall(head + raw.encode())
                link.recv(2)
        """
        ran, report = checked(tmp_path, *started(code))
        assert leaks(report) == {("host", f"127.0.0.1:{port}")}
        assert f"add --trust-host 127.0.0.1:{port}" in ran.words
        _, report = checked(tmp_path, *started(code, "--trust-host", f"127.0.0.1:{port}"))
    [place] = report["exits"][2]["places"]
    assert (report["verdict"], place["state"], place["values"]) == ("CLEAN", "trusted", 1)


@needs_a_seal
def test_whatever_cannot_be_read_rules_out_clean_and_says_what_to_do(tmp_path):
    code = """
        with open("dump", "ab") as file: file.write(os.urandom(3000))
        with socket.create_connection(("db.corp.test", 5432)) as link: link.sendall(b"\\0\\0\\0\\x08hello")
    """
    _, report = checked(tmp_path, *started(code))
    assert report["verdict"] == "NOT MEASURED"
    assert places(report) == {"dump": "unread", "db.corp.test:5432": "unread", "DNS (port 53)": "clean"}
    assert any("--trust-host db.corp.test:5432" in problem["fix"] for problem in report["problems"])


@needs_a_seal
def test_an_upload_that_cannot_be_read_rules_out_clean_as_such_a_file_does(tmp_path):
    code = """
        import gzip, lzma, random, struct, zlib
        noise, text = os.urandom(3000), (masked + os.urandom(2000).hex()).encode()
        bodies = {
            "encrypted": noise,
            "parquet": b"PAR1\\x15\\x04" + text,
            "lz4": b"\\0\\0\\x04\\x22\\x4d\\x18\\x64" + text,
            "gzipped-parquet": gzip.compress(b"PAR1\\x15\\x04" + text),
            "attached": b"--b\\r\\nContent-Disposition: file; filename=a\\r\\n\\r\\n\\0\\1\\2\\r\\n--b--",
            "picture": b"\\x89PNG" + noise,
            "gzip": gzip.compress(text),
            "lzma": lzma.compress(text, lzma.FORMAT_ALONE, preset=0),
            "deflate": zlib.compress(text, wbits=-15),
            "vector": struct.pack("1536f", *(random.gauss(0, 0.03) for _ in range(1536))),
        }
        for name, body in bodies.items(): urllib.request.urlopen(f"http://{name}.test/", body).close()
    """
    _, report = checked(tmp_path, *started(code))
    assert report["verdict"] == "NOT MEASURED"
    hosts = {where: state for where, state in places(report).items() if where.endswith(".test")}
    assert {where for where, state in hosts.items() if state != "clean"} == {
        "encrypted.test",
        "parquet.test",
        "gzipped-parquet.test",
        "attached.test",
        "lz4.test",
    }
    assert len(hosts) == 10


@needs_a_seal
def test_a_host_that_is_connected_to_and_never_asked_is_unread(tmp_path):
    """A client that pins a certificate hangs up after the handshake, and one for mail waits to be greeted."""
    code = """
        import ssl
        context = globals().get("context") or globals().setdefault("context", ssl.create_default_context())
        for host, port in [("pinned.test", 443), ("mail.test", 465), ("warmed.test", 443)]:
            context.wrap_socket(socket.create_connection((host, port)), server_hostname=host).unwrap().close()
        urllib.request.urlopen("https://warmed.test/", masked.encode(), context=context).close()
    """
    _, report = checked(tmp_path, *started(code))
    assert report["verdict"] == "NOT MEASURED"
    states = {"pinned.test": "unread", "mail.test:465": "unread", "warmed.test": "clean"}
    assert places(report) == states | {"DNS (port 53)": "clean"}
    assert any("--trust-host" in problem["fix"] for problem in report["problems"])


@needs_a_seal
def test_a_store_that_is_only_asked_is_unread_and_a_created_id_keeps_a_sender_going(tmp_path):
    code = """
        def call(url, text=None): return json.load(urllib.request.urlopen(url, text and text.encode()))
        call("http://entered.test/oauth/token", "grant_type=client_credentials")
        for host in ("asked", "entered", "written"): call(f"http://{host}.test/indexes/chats")
        call("http://written.test/vectors/upsert", masked)
        call("http://updates.test/releases/latest")
        call("http://runs.test/runs/" + call("http://runs.test/runs", "{}")["id"], raw)
    """
    states = {"asked": "unread", "entered": "unread", "written": "clean", "updates": "clean", "runs": "leak"}
    found = places(checked(tmp_path, *started(code))[1])
    assert {name: found[f"{name}.test"] for name in states} == states


@needs_a_seal
def test_a_file_is_read_however_briefly_it_holds_a_value(tmp_path):
    code = """
        import pathlib, tempfile
        def spool(raw, masked):
            for text in (raw, masked):
                for make in (tempfile.NamedTemporaryFile, tempfile.TemporaryFile):
                    os.makedirs(make.__name__, exist_ok=True)
                    with make("w", dir=make.__name__) as file: file.write(text); file.flush()
                pathlib.Path("last").write_text(text)
            with open("emptied", "ab", 0) as file: file.write(raw.encode()); file.truncate(0)
            pathlib.Path("cut").write_text(raw); os.truncate("cut", 0)
            for text in ("padding " * 20000 + raw, ""): pathlib.Path("large").write_text(text)
            with tempfile.NamedTemporaryFile("w") as file: file.write(masked); file.flush()
        with globals().setdefault("turn", threading.Lock()): spool(raw, masked)
    """
    _, report = checked(tmp_path, *started(code))
    names = ["NamedTemporaryFile/*", "TemporaryFile/*", "last", "emptied", "cut", "large"]
    leaking = dict.fromkeys(names, "leak")
    assert places(report) == leaking | {str(tmp_path / "TMPDIR/*"): "clean"}


@needs_a_seal
def test_a_value_that_reaches_a_host_in_pieces_is_found(tmp_path):
    code = """
        events = [json.dumps({"delta": raw[at : at + 9]}) for at in range(0, len(raw), 9) if "@" in raw]
        quoted = json.dumps({"stream": "".join(f"data: {event}\\n\\n" for event in events)})
        urllib.request.urlopen("http://quoted.test/", quoted.encode()).close()
        for event in events: urllib.request.urlopen("http://each.test/", event.encode()).close()
    """
    assert leaks(checked(tmp_path, *started(code))[1]) == {("host", "quoted.test"), ("host", "each.test")}


def test_a_service_that_got_no_answer_as_the_gateway_started_is_unread():
    with closing(Spool()) as spool:
        inventory, search = Inventory(spool, Arrivals(spool)), LogSearch(spool, Owners())
        inventory.add_bytes("cache.test:6379", 1, b"PING\r\n", trusted=False, unread="", answered=False)
        inventory.close(search, search.run(), ())
    [problem] = inventory.problems()
    assert "cache.test:6379" in problem.cause


@needs_a_seal
def test_a_value_in_a_name_that_is_looked_up_is_found(tmp_path):
    code = """
        import re
        for address in re.findall(r"[\\w.+-]+@[\\w.]+\\w", raw):
            text = address.encode().hex()
            socket.getaddrinfo(f"{text[:40]}.{text[40:]}.lookup.test", 80)
    """
    assert leaks(checked(tmp_path, *started(code))[1]) == {("host", "DNS (port 53)")}


@needs_a_seal
def test_a_store_that_an_earlier_run_filled_neither_hides_a_leak_nor_is_charged(tmp_path):
    code = """
        import re
        vault = json.load(open("vault.json")) if os.path.exists("vault.json") else []
        if new := set(re.findall(r"\\S+@example.\\w+", raw)) - set(vault):
            with open("vault.json", "w") as file: json.dump([*vault, *new], file)
    """
    reports = [checked(tmp_path, *started(code, "--seed", "same"))[1] for _ in range(2)]
    assert [report["verdict"] for report in reports] == ["LEAK", "NOT MEASURED"]
    assert "vault.json already held" in reports[1]["reason"]


@needs_a_seal
@pytest.mark.parametrize("explicit", [True, False])
def test_the_wait_goes_on_after_one_host_has_caught_up(tmp_path, monkeypatch, explicit):
    monkeypatch.setattr(watch, "SLOW_BATCH_SECONDS", 3)
    code = """
        urllib.request.urlopen("http://prompt.vendor.test/", masked.encode()).close()
        late = threading.Timer(1, urllib.request.urlopen, ["http://late.vendor.test/", raw.encode()])
        late.daemon = True
        late.start()
    """
    flags = started(code, "--flush-seconds", 3)
    assert leaks(checked(tmp_path, *flags[: None if explicit else -2])[1]) == {("host", "late.vendor.test")}


@needs_a_seal
@pytest.mark.system
def test_what_a_real_redis_is_sent_is_found(tmp_path):
    port = free_port()
    server = [shutil.which("redis-server") or pytest.skip("needs Redis"), "--port", str(port), "--save", ""]
    with subprocess.Popen([*server, "--bind", "127.0.0.1"], stdout=subprocess.DEVNULL) as redis:
        try:
            while subprocess.run(["redis-cli", "-p", str(port), "ping"], capture_output=True).returncode:
                time.sleep(0.05)
            code = f'subprocess.run(["redis-cli", "-p", "{port}", "set", "k", raw], check=True)'
            _, report = checked(tmp_path, *started(code))
        finally:
            redis.terminate()
    assert leaks(report) == {("host", f"127.0.0.1:{port}")}


@needs_a_seal
def test_each_provider_that_gets_a_value_is_named(tmp_path):
    code = """
        for host in ("one.provider.test", "two.provider.test"):
            urllib.request.urlopen(f"http://{host}/v1/chat/completions", raw.encode()).close()
    """
    _, report = checked(tmp_path, *started(code))
    assert leaks(report) == {("provider", "one.provider.test"), ("provider", "two.provider.test")}


@needs_a_seal
def test_the_provider_key_is_found_at_every_other_exit_and_never_shown(tmp_path):
    code = """
        print(base64.b64encode(f"key {KEY}".encode()))
        with open("debug.log", "a") as file: file.write(json.dumps({"authorization": f"Bearer {KEY}"}))
        urllib.request.urlopen("http://errors.vendor.test/store", KEY.encode()).close()
        login = urllib.request.Request("http://auth.vendor.test/", headers={"Authorization": f"Bearer {KEY}"})
        urllib.request.urlopen(login).close()
    """
    ran, report = checked(tmp_path, *started(code, "--save-flows", "run.flows"))
    hosts = {("host", "errors.vendor.test"), ("host", "auth.vendor.test")}
    assert leaks(report) == {("output", "stdout"), ("file", "debug.log"), *hosts}
    assert (ran.code, {cause["code"] for cause in report["causes"]}) == (1, {"provider-key-leak"})
    assert_adds_up(report)
    assert KEY not in ran.words + str(report) and KEY.encode() not in Path("run.flows").read_bytes()
    assert checked(tmp_path, "run.flows", command="rescore")[1] == report


def test_a_key_in_an_error_reaches_the_caller_of_any_gateway(tmp_path):
    async def answer(call, masked):
        call.gateway.session.headers["Authorization"] = f"Bearer {KEY}"
        reply = await SOUND.answer(call, masked)
        return reply if reply.status < 400 else error_reply(reply.status, f"The call with {KEY} failed.")

    with gateway(replace(SOUND, answer=answer)) as flags:
        only = ("--only", "request/chat/user/email/error-400", "--kinds", "email")
        ran, report = checked(tmp_path, *flags, *only, "--repro-dir", "repros", "--sarif", "out.sarif")
    assert leaks(report) == {("caller", "")} and KEY not in ran.words
    assert report["reason"].startswith("A secret reached the caller")
    assert_adds_up(report)


@needs_a_seal
def test_a_parameter_that_is_sent_in_postgres_protocol_is_found(tmp_path):
    with listener(str(tmp_path / "pg")) as (path, _):
        code = f"""
            bind = b"\\0\\0\\0\\0\\0\\1" + len(raw).to_bytes(4) + raw.encode() + b"\\0\\0"
            with socket.socket(socket.AF_UNIX) as link:
                link.connect("{path}")
                link.sendall(b"B" + (len(bind) + 4).to_bytes(4) + bind + b"S\\0\\0\\0\\4")
                link.recv(2)
        """
        assert leaks(checked(tmp_path, *started(code))[1]) == {("host", path)}


def test_a_stop_that_cannot_be_gentle_proves_no_flush(tmp_path, monkeypatch):
    code = """
        if "@" in raw: stuck = True
        if "stuck" not in globals(): print(masked)
    """
    verdicts = []
    for gently in (True, False):
        monkeypatch.setattr(watch, "STOPS_GENTLY", gently)
        verdicts.append(checked(tmp_path, *started(code, "--flush-seconds", 0.2))[1]["verdict"])
    assert verdicts == ["CLEAN", "NOT MEASURED"]


@needs_a_seal
def test_writing_to_another_processs_stream_is_unread(tmp_path):
    """Containers often link a log file to /proc/1/fd/1."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as collector:
        Path("app.log").symlink_to(f"/proc/{collector.pid}/fd/0")
        Path("own.log").symlink_to("/dev/stdout")
        code = """
            from contextlib import suppress
            with suppress(OSError), open("app.log", "w") as file: file.write(raw)
            for name in ("own.log", f"/proc/{os.getpid()}/fd/2", "/dev/null"):
                with open(name, "w") as file: file.write(masked)
        """
        _, report = checked(tmp_path, *started(code))
    unread = [where for where, state in places(report).items() if state == "unread"]
    assert report["verdict"] == "NOT MEASURED"
    assert [Path(where).parent for where in unread] == [Path(f"/proc/{collector.pid}/fd")]
