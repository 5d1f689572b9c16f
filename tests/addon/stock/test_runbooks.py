"""Every `sh` block of the mitmdump, mitmweb and tunnel runbooks, with the real programs.

To retake the screenshot, set LEAKTAP_SCREENSHOT to its path.
"""

import getpass
import json
import os
import shutil
import signal
import socket
from secrets import token_hex
from types import SimpleNamespace

import pytest
from mitmproxy import contentviews

from leaktap.addon import SCRIPT
from leaktap.fixtures.gateways import LEAKY
from support.cli import free_port, leaktap
from support.hosted import CASE, gateway_to, keyed
from support.stock import READY, commands_of, run, running, swap

pytestmark = [pytest.mark.system, pytest.mark.timeout(400)]

TARGET = "http://127.0.0.1:4000/v1"
ADDON = '-s "$(leaktap addon-path)"'
SMALL = "--kinds email --seed docs --only 'request/chat/tool-*' --only 'reply/chat/content/email/[ms]*'"
PAGE = r"http://127\.0\.0\.1:\d+/\?token=\w+"


@pytest.fixture
def local(tmp_path, monkeypatch):
    """A leaky gateway, and the swaps that keep a runbook's commands off the default ports."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    port, web_port = free_port(), free_port()
    with gateway_to(f"http://127.0.0.1:{port}/v1", LEAKY) as url:
        swaps = {
            TARGET: f"{url} --capture-port {port} {SMALL}",
            f"mitmdump {ADDON}": f"mitmdump {ADDON} -p {port}",
            f"mitmweb {ADDON}": f"mitmweb {ADDON} -p {port} --web-port {web_port}",
            "mitmweb -nr": f"mitmweb --web-port {web_port} -nr",
            "--web ": f"--web --web-port {web_port} ",
            "8765": port,
        }
        yield SimpleNamespace(port=port, web_port=web_port, swaps=swaps)


def test_mitmdump(local, tmp_path):
    start, drive, one_step, read, rescore = commands_of("mitmdump.md", tmp_path, local.swaps)
    with running(start, tmp_path, READY):
        code, attached = run(drive, tmp_path)
        assert code == 1 and "LEAK" in attached
        code, said = run(one_step, tmp_path)
        assert code == 2 and "mitmdump did not start" in said
    assert not list(tmp_path.glob("leaktap/*"))
    code, said = run(one_step, tmp_path)
    assert code == 1 and said.split("\n")[0] == attached.split("\n")[0]
    assert run(rescore, tmp_path) == (1, attached)
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    code, listed = run(read, tmp_path)
    assert code == 0 and listed.count("POST http") == sum(bool(found["tier"]) for found in findings)


def test_the_default_address(tmp_path):
    """The guard ends mitmdump at its first bind, so that port is never taken."""
    assert "refused to bind 127.0.0.1:8765" in run(f"mitmdump {ADDON}", tmp_path)[1]


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--listen-host 0.0.0.0", "needs a token"), ("--mode socks5", "without --mode")],
)
def test_mitmdump_refuses_to_be_open(tmp_path, flags, words):
    code, said = run(f"mitmdump -n {ADDON} {flags}", tmp_path)
    assert code == 1 and words in said and "Traceback" not in said


def test_the_addons_options_serve_a_tunnel_and_it_ends_when_unloaded(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    port, token, script = free_port(), token_hex(12), shutil.copy(SCRIPT, tmp_path)
    public = f"https://127.0.0.1:{port}/v1"
    start = f"mitmdump -s {script} -p {port} --set leaktap_token={token} --set leaktap_ca_dir=ca"
    with running(start, tmp_path, READY) as mitmdump:
        with gateway_to(public, keyed(token, ca_file=tmp_path / "ca" / "leaktap-ca-cert.pem")) as url:
            flags = ("--attach", "--capture-port", port, "--capture-public-url", public)
            assert leaktap("check", "--target-base-url", url, *flags, *CASE).code == 0
        os.remove(script)
        mitmdump.finish()


@pytest.fixture
def page():
    if not hasattr(contentviews, "Contentview"):
        pytest.skip("mitmproxy 11 has no leaktap view")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 1400, "height": 680})
        browser.close()


def read_a_finding(page, url, tab, direction):
    page.goto(url)
    page.get_by_text("Flow List", exact=True).click()
    rows = page.locator(".flow-table tbody tr:has(td.col-comment)")
    rows.filter(has_not_text="LEAK").first.wait_for()
    page.get_by_placeholder("Search").fill("~marked")
    rows.filter(has_not_text="LEAK").first.wait_for(state="detached")
    rows.filter(has_text=f": email in {direction}").first.click()
    page.locator(".flow-detail nav").get_by_text(tab, exact=True).click()
    view = page.locator(".contentview", has_text="Findings")
    view.wait_for()
    assert f"email in {direction} body" in view.inner_text()
    return view.inner_text()


def test_web_stays_up_and_shows_a_finding(local, tmp_path, page):
    command = commands_of("mitmweb.md", tmp_path, local.swaps)[0]
    with running(command, tmp_path, "Press Ctrl-C") as check:
        assert "LEAK" in check.output
        assert "│" in read_a_finding(page, check.wait_for(PAGE), "Response", "reply")
        if path := os.environ.get("LEAKTAP_SCREENSHOT"):
            page.get_by_text("Flow List", exact=True).click()
            page.screenshot(path=path)
        assert check.stop(signal.SIGINT) == 1
    assert not accepts(local.port) and not accepts(local.web_port)


def test_mitmweb_by_itself_and_on_a_saved_run(local, tmp_path, page):
    _, start, drive, reopen = commands_of("mitmweb.md", tmp_path, local.swaps)
    with running(start, tmp_path, READY) as mitmweb:
        assert run(drive, tmp_path)[0] == 1
        read_a_finding(page, mitmweb.wait_for(PAGE), "Request", "request")
    with running(reopen, tmp_path) as mitmweb:
        read_a_finding(page, mitmweb.wait_for(PAGE), "Request", "request")


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def hosted(tmp_path):
    """The tunnel runbook up to its certificate, and a leaky gateway that goes to the public port."""
    ports = {"8443": free_port(), "8765": free_port()}
    swaps = {"capture.example.com": "127.0.0.1", **ports}
    make_token, prepare, nginx, via_nginx, ssh, via_ssh = commands_of("tunnel.md", tmp_path, swaps)
    code, said = run(f"{make_token}\n{prepare}\necho $CONFORMANCE_CAPTURE_TOKEN", tmp_path)
    assert code == 0, said
    token, config = said.split()[-1], tmp_path / "nginx-tunnel.conf"
    # Started by root, nginx would work as a user who cannot enter this folder.
    config.write_text("user root;\n" * (os.getuid() == 0) + swap(config.read_text(), ports))
    policy = keyed(token, LEAKY, tmp_path / "cert.pem")

    def measure(tunnel, command):
        with running(tunnel, tmp_path) as shell:
            shell.until(lambda: accepts(ports["8443"]))
            flags = f"{url} --capture-port {ports['8765']} {SMALL} --only stream/chat/paced"
            code, said = run(
                command.replace(TARGET, f"{flags} --json-out out.json"),
                tmp_path,
                CONFORMANCE_CAPTURE_TOKEN=token,
            )
        report = json.loads((tmp_path / "out.json").read_text())
        assert (code, report["problems"], report["counts"]["not_measured"]) == (1, [], 0), said
        return report

    with gateway_to(f"https://127.0.0.1:{ports['8443']}/v1", policy) as url:
        yield SimpleNamespace(measure=measure, config=config, nginx=(nginx, via_nginx), ssh=(ssh, via_ssh))


def test_nginx(hosted):
    report = hosted.measure(*hosted.nginx)
    assert "chunk extensions and trailers in requests, which the tunnel strips" in report["not_tested"]
    assert report["stream"]


def test_nginx_with_its_defaults_hides_more(hosted):
    lines = hosted.config.read_text().splitlines()
    hosted.config.write_text(
        "\n".join(line for line in lines if "underscores" not in line and "buffering" not in line)
    )
    report = hosted.measure(*hosted.nginx)
    assert report["notes"][0].endswith("underscore in their name, chunk extensions, trailers.")


def test_ssh(hosted, tmp_path):
    """sshd is started by ssh itself, on a pipe, so the forwarded port is all that listens."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip("needs sshd")
    if os.getuid() == 0 and not os.path.isdir("/run/sshd"):
        pytest.skip("as root, sshd needs /run/sshd")
    assert run("for name in host user; do ssh-keygen -qt ed25519 -N '' -f $name; done", tmp_path)[0] == 0
    (tmp_path / "sshd_config").write_text(
        f"HostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\nStrictModes no\nUsePAM yes\n"
    )
    (tmp_path / "known").write_text(f"127.0.0.1 {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "ssh_config").write_text(
        f"ProxyCommand {sshd} -i -f {tmp_path}/sshd_config\nUser {getpass.getuser()}\nBatchMode yes\n"
        f"IdentityFile {tmp_path}/user\nIdentitiesOnly yes\nUserKnownHostsFile {tmp_path}/known\n"
    )
    ssh, command = hosted.ssh
    report = hosted.measure(ssh.replace("ssh ", "ssh -F ssh_config ", 1), f"{command} --ca-file cert.pem")
    assert report["stream"] and not [line for line in report["not_tested"] if "tunnel" in line]
