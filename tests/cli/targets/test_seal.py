"""Who answers a sealed process, and what is heard of it. Names are looked up only inside a seal."""

import asyncio
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from h2.connection import H2Connection

from leaktap.addon.server import serve
from leaktap.cli.options.settings import Settings, Target
from leaktap.cli.targets.managed import Managed
from leaktap.cli.targets.seal.contacts import Contact, Way, covers_host
from leaktap.cli.targets.seal.launch import Seal
from leaktap.cli.targets.seal.reading import Reader
from leaktap.spec.errors import LeaktapError
from support.cli import free_port
from support.sealing import listener, needs_a_seal, python, run_sealed

pytestmark = needs_a_seal


async def test_http_to_any_host_address_and_port_is_answered_by_the_capture(monkeypatch):
    origins = [
        "https://a.vendor.test",
        "http://b.test:8123",
        "https://192.0.2.7:9443",
        "http://[2001:db8::1]",
    ]
    with listener() as ((_, proxy), got):
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy}")
        program = python(f"for url in {origins}: print(urllib.request.urlopen(url, b'hello').status)")
        seen = await run_sealed(program, token="secret")
    assert seen.said.split() == ["200"] * 4 and not got
    assert [(each.origin, each.request.body) for each in seen.exchanges] == [
        (url, b"hello") for url in origins
    ]
    assert {each.where for each in seen.contacts if each.way is Way.DNS} == {"a.vendor.test", "b.test"}


async def test_a_proxy_in_the_gateways_own_configuration_is_played_too():
    seen = await run_sealed(
        python("""
        proxy = urllib.request.ProxyHandler(dict.fromkeys(["http", "https"], "http://proxy.test:3128"))
        for url in ("https://a.test", "http://b.test"):
            urllib.request.build_opener(proxy).open(url + "/x", b"hello")
        """),
        token="secret",
    )
    assert [each.origin for each in seen.exchanges if each.request.body] == [
        "https://a.test",
        "http://b.test",
    ]
    assert not any(each.problem for each in seen.exchanges)


async def test_a_client_that_names_certifis_roots_trusts_the_capture():
    seen = await run_sealed(
        python("""
        import certifi
        tls = ssl.create_default_context(cafile=certifi.where())
        print(urllib.request.urlopen("https://a.test", context=tls).status)
        """)
    )
    assert seen.said == "200"


JAVA = """
class Send {
    public static void main(String[] words) throws Exception {
        var link = new java.net.URL("https://java.test/x").openConnection();
        link.setDoOutput(true);
        link.getOutputStream().write("hello".getBytes());
        link.getInputStream().read();
    }
}
"""
NODE = "fetch('https://node.test/x', {method: 'POST', body: 'hello'})"


@pytest.mark.parametrize("runtime", ["node", "java"])
async def test_other_runtimes_trust_the_capture(runtime, tmp_path):
    if not shutil.which({"java": "javac"}.get(runtime, runtime)):
        pytest.skip(f"needs {runtime}")
    (source := tmp_path / "Send.java").write_text(JAVA)
    seen = await run_sealed(["java", source] if runtime == "java" else ["node", "-e", NODE])
    sent = [(each.origin, each.request.body) for each in seen.exchanges]
    assert sent == [(f"https://{runtime}.test", b"hello")], seen.said


@pytest.mark.parametrize(
    "address",
    [("127.0.0.1", 0), "store.sock", f"\0leaktap-test-{os.getpid()}"],
    ids=["tcp", "socket file", "abstract socket"],
)
async def test_a_local_service_is_relayed_and_read(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with listener(address) as (name, got):
        seen = await run_sealed(
            python(f"""
            link = socket.socket(socket.AF_INET if {isinstance(name, tuple)} else socket.AF_UNIX)
            link.connect({name!r})
            link.sendall(b"SET k hello")
            print(link.recv(9).decode())
            """)
        )
    assert (seen.said, got, seen.unread) == ("ok", [b"SET k hello"], {})
    assert [each.data for each in seen.contacts if each.data and each.way is Way.RELAYED] == got


async def test_a_local_service_gets_http_read_and_tls_listed_as_unread():
    with listener() as ((_, plain), _), listener() as ((_, secure), _):
        seen = await run_sealed(
            python(f"""
            body = gzip.compress(b"hello")
            link = socket.create_connection(("localhost", {plain}))
            link.sendall(b"POST /x HTTP/1.1\\r\\nContent-Encoding: gzip\\r\\n")
            link.sendall(b"Content-Length: %d\\r\\n\\r\\n%b" % (len(body), body))
            link = socket.create_connection(("localhost", {secure}), 0.2)
            link.sendall(b"STARTTLS")
            ssl.create_default_context().wrap_socket(link, server_hostname="localhost")
            """)
        )
    assert seen.sent_to(f"127.0.0.1:{plain}").endswith(b"\nhello\n")
    assert seen.unread == {f"127.0.0.1:{secure}": "it is encrypted"}


async def test_an_upload_to_a_local_service_that_cannot_be_read_is_unread():
    with listener() as ((_, port), _):
        seen = await run_sealed(
            python(f"""
            link = socket.create_connection(("localhost", {port}))
            link.sendall(b"PUT /bucket/log HTTP/1.1\\r\\nContent-Length: 6\\r\\n\\r\\nPAR1\\x15\\x04")
            """)
        )
    assert seen.unread == {f"127.0.0.1:{port}": "it is a Parquet file"}


async def test_datagrams_are_read_however_they_are_sent(tmp_path):
    log = str(tmp_path / "log")
    with listener(kind=socket.SOCK_DGRAM) as (local, got), listener(log, socket.SOCK_DGRAM) as (_, logged):
        seen = await run_sealed(
            python(f"""
            for family, to in [(2, ("syslog.test", 514)), (2, {local}), (1, {log!r})]:
                link = socket.socket(family, socket.SOCK_DGRAM)
                link.sendto(b"one", to)
                link.sendmsg([b"t", b"wo"], [], 0, to)
                link.connect(to)
                link.send(b"three")
                link.send(b"four")
            """)
        )
    assert got == logged == [b"one", b"two", b"three", b"four"]
    for where in ("syslog.test:514", f"127.0.0.1:{local[1]}", log):
        assert seen.sent_to(where).split() == got


async def test_multicast_and_broadcast_are_read():
    seen = await run_sealed(
        python("""
        link = socket.socket(type=socket.SOCK_DGRAM)
        link.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        for address in ("233.252.0.1", "255.255.255.255"):
            link.sendto(b"one", (address, 9999))
        """)
    )
    assert seen.sent_to("233.252.0.1:9999") == seen.sent_to("255.255.255.255:9999") == b"one\n"


async def test_a_client_that_tries_tcp_fast_open_falls_back_and_is_read():
    seen = await run_sealed(
        python("""
        import errno
        link, address = socket.socket(), ("shipper.test", 5044)
        try:
            link.sendto(b"one", socket.MSG_FASTOPEN, address)
        except OSError as error:
            assert error.errno == errno.EOPNOTSUPP
            link.connect(address)
            link.sendall(b"one")
        """)
    )
    assert seen.sent_to("shipper.test:5044") == b"one"


async def test_another_protocol_is_read_and_never_keeps_its_sender_waiting():
    seen = await run_sealed(
        python("""
        link = socket.create_connection(("shipper.test", 5044))
        link.sendall(b"one ")
        print(link.recv(9))
        link.sendall(b"two")
        """)
    )
    assert (seen.said, seen.sent_to("shipper.test:5044")) == ("b''", b"one two")
    assert {each.way for each in seen.contacts if each.where == "shipper.test:5044"} == {Way.UNANSWERED}


async def test_a_closed_local_port_stays_closed_and_is_unread():
    port = free_port()
    seen = await run_sealed(python(f"socket.create_connection(('127.0.0.1', {port}))"))
    assert "ConnectionRefusedError" in seen.said
    assert list(seen.unread) == [f"127.0.0.1:{port}"]


async def test_a_missing_unix_socket_is_unread_unless_the_gateway_then_opens_it(tmp_path):
    names = [str(tmp_path / name) for name in ("database", "log", "own")]
    seen = await run_sealed(
        python(f"""
        for name, kind in zip({names}, (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_STREAM)):
            assert socket.socket(socket.AF_UNIX, kind).connect_ex(name)
        socket.create_server(name, family=socket.AF_UNIX)
        """)
    )
    assert (seen.said, set(seen.unread)) == ("", set(names[:2]))


async def test_what_the_sealed_processes_tell_each_other_has_not_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seen = await run_sealed(
        python("""
        for family, name in [(2, ("127.0.0.1", 0)), (1, "own.sock"), (1, "\\0own")]:
            server, link = socket.socket(family), socket.socket(family)
            server.bind(name)
            server.listen()
            link.connect(os.path.abspath(name) if name == "own.sock" else server.getsockname())
            link.sendall(b"hello")
            print(server.accept()[0].recv(9).decode())
        """)
    )
    assert (seen.said.split(), seen.contacts) == (["hello"] * 3, [])


async def test_each_file_that_is_written_is_named_with_its_size_before(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("log", "emptied", "read"):
        Path(name).write_text("old")
    seen = await run_sealed(
        python("open('log', 'a'); open('emptied', 'w'); open('read'); os.rename('emptied', 'moved')")
    )
    named = [(os.path.relpath(path, tmp_path.resolve()), size) for path, size in seen.opened]
    assert named == [("log", 3), ("emptied", 0), ("moved", 0)]


def test_any_number_of_http2_requests_to_a_local_service_can_be_read():
    reader, contact = Reader(), Contact(Way.RELAYED, "127.0.0.1:4317", connection=1)
    client, read = H2Connection(), list(reader.read(contact))
    client.initiate_connection()
    head = [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/export")]
    for stream in range(1, 2400, 2):
        client.send_headers(stream, head)
        client.send_data(stream, b"hello", end_stream=True)
        read += reader.read(contact._replace(data=client.data_to_send()))
    assert sum(b"hello" in each.data for each in read) == 1200
    assert not any(each.unread for each in read)


@pytest.mark.parametrize(
    ("entry", "host", "port", "covered"),
    [
        ("corp.test", "a.corp.test", 1, True),
        ("corp.test", "evilcorp.test", 1, False),
        ("corp.test:443", "corp.test", 443, True),
        ("corp.test:443", "corp.test", 80, False),
        ("localhost:5002", "::1", 5002, True),
        ("localhost:5002", "127.0.0.1", 6379, False),
        ("2001:db8::1", "2001:db8::1", 80, True),
    ],
)
def test_trust_covers_only_what_it_names(entry, host, port, covered):
    assert covers_host(entry, host, port) is covered


# It runs in a network of its own, where an address that is not loopback stands for another machine.
OUTSIDE = """
import asyncio, os, subprocess, sys
from support.sealing import listener, python, run_sealed
assert (os.getuid() == 0) == (sys.argv[1] == "0")
with listener(("192.0.2.9", 0)) as (tcp, got), listener(("192.0.2.9", 0), 2) as (udp, datagrams):
    program = python(f'''
    socket.socket(type=2).sendto(b"datagram", {udp})
    link = socket.create_connection({tcp})
    link.sendall(b"hello")
    print(link.recv(9))
    ''')
    assert asyncio.run(run_sealed(program)).said == "b''"
    assert (got, datagrams) == ([], [])
    assert asyncio.run(run_sealed(program, trusted=("192.0.2.9:%d" % tcp[1],))).said == "b'ok'"
    assert (got, datagrams) == ([b"hello"], [])
    subprocess.run(program, check=True)
assert (got, datagrams) == ([b"hello"] * 2, [b"datagram"])
"""


@pytest.mark.parametrize("user", [0, 1000], ids=["root", "ordinary user"])
def test_a_listener_outside_is_reached_only_if_it_is_relayed(user):
    if not (shutil.which("ip") and shutil.which("unshare")):
        pytest.skip("needs ip and unshare")
    demote = ["unshare", f"--map-user={user}", f"--map-group={user}"] if user else []
    inner = shlex.join([*demote, sys.executable, "-c", OUTSIDE, str(user)])
    script = f"ip link set lo up && ip address add 192.0.2.9 dev lo && {inner}"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    ran = subprocess.run(
        ["unshare", "-rn", "sh", "-c", script], env=environment, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


def started(command, capture, folder, wanted=True):
    target = Target(f"http://127.0.0.1:{free_port()}/v1")
    seal = Seal(Settings(target=target), capture, folder, lambda contact: None, wanted)
    return Managed(target=target, command=command, seal=seal)


@pytest.mark.parametrize("wanted", [True, False])
async def test_a_start_that_needs_the_network_names_the_hosts(wanted, tmp_path):
    command = shlex.join(python("urllib.request.urlopen('https://index.test'); exit(1)"))
    async with serve(port=0) as capture:
        with pytest.raises(LeaktapError, match=r"tried to reach index\.test.*--trust-host") as failure:
            await started(command, capture, tmp_path, wanted)(capture.url).__aenter__()
    assert ("--no-seal" in failure.value.fix) is wanted


async def test_no_process_outlives_a_keeper_that_is_killed(tmp_path):
    async with serve(port=0) as capture:
        gateway = started("setsid sleep 120 & sleep 120", capture, tmp_path)
        starting = asyncio.create_task(gateway(capture.url).__aenter__())
        while [each.name() for each in gateway.seal.processes()].count("sleep") < 2:
            await asyncio.sleep(0.02)
        family = gateway.seal.processes()
        family[0].parent().send_signal(signal.SIGKILL)
        with pytest.raises(LeaktapError):
            await starting
    _, left = psutil.wait_procs(family, 5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)


async def test_a_gateway_that_listens_outside_the_seal_is_not_called_sealed(tmp_path):
    async with serve(port=0) as capture:
        gateway = started("sleep 120", capture, tmp_path)
        starting = asyncio.create_task((running := gateway(capture.url)).__aenter__())
        while not gateway.seal.processes():
            await asyncio.sleep(0.02)
        async with serve(port=int(gateway.target.url.split(":")[2].split("/")[0])):
            await starting
        await running.__aexit__(None, None, None)
    assert "Docker" in gateway.seal.missing.cause


async def test_without_a_seal_the_proxy_is_set_and_open_connections_are_listed():
    with listener() as (address, _):
        program = python(f"""
        urllib.request.urlopen("https://a.test", b"hello")
        link = socket.create_connection({address})
        time.sleep(3)
        """)
        seen = await run_sealed(program, wanted=False)
    assert [each.origin for each in seen.exchanges] == ["https://a.test"]
    assert seen.unread == {f"127.0.0.1:{address[1]}": "it cannot be read without a seal"}
