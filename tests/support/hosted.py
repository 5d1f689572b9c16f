"""What a hosted gateway needs in a test: a provider key to send, and certificates."""

import json
import ssl
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from leaktap.fixtures.gateways import SOUND, serve
from leaktap.fixtures.gateways.call import HttpReply
from leaktap.fixtures.gateways.request import encode
from support.cli import in_background, leaktap

FEW = ("--seed", "few", "--kinds", "email,phone", "--settle-seconds", "0.02")
CASE = ("--only", "request/chat/user/email", *FEW)


def keyed(key, policy=SOUND, ca_file=None, wants_key=lambda call: True):
    """A policy that gives its provider a key, and trusts `ca_file`."""
    tls = ssl.create_default_context(cafile=ca_file) if ca_file else True

    async def forward(call, body):
        headers = {"content-type": "application/json"}
        headers |= {"authorization": f"Bearer {key}"} if wants_key(call) else {}
        url = call.gateway.upstream + call.route
        request = call.gateway.session.post(url, data=encode(body), headers=headers, ssl=tls)
        response = await call.cleanup.enter_async_context(request)
        received = {name.lower(): value for name, value in response.headers.items()}
        return HttpReply(response.status, received, response.content.iter_any())

    return replace(policy, forward=forward)


@contextmanager
def gateway_to(upstream, policy):
    """Yields the gateway's base URL."""
    with in_background(serve(policy, upstream)) as url:
        yield url


def checked(folder, *flags, command="check"):
    """Run a command, and give what it printed and its report."""
    path = folder / "report.json"
    path.unlink(missing_ok=True)
    ran = leaktap(command, *flags, "--json-out", path)
    assert path.exists(), ran.words
    return ran, json.loads(path.read_text())


def certificates(folder):
    """Writes a root, and a chain for 127.0.0.1 that needs its intermediate. Gives root, chain and key."""
    issuer, pems, now = None, [], datetime.now(UTC)
    for title in ("root", "intermediate", "leaf"):
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={title}")
        signer, signer_name = issuer or (key, name)
        signs = title != "leaf"
        builder = x509.CertificateBuilder(
            signer_name,
            name,
            key.public_key(),
            x509.random_serial_number(),
            now - timedelta(1),
            now + timedelta(1),
        )
        for extension, critical in (
            (x509.BasicConstraints(signs, None), True),
            (x509.KeyUsage(True, False, False, False, False, signs, signs, False, False), True),
            (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
            (x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()), False),
            (x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False),
        ):
            builder = builder.add_extension(extension, critical)
        pems.append(builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
        issuer = key, name
    private = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    files = {"root.pem": pems[0], "cert.pem": pems[2] + pems[1], "key.pem": private}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return [folder / name for name in files]
