"""What a host that is no model answers: whatever its sender takes for success.

A sender that cannot log in never sends its payload, and one whose upload fails backs off and may show no
more.
"""

import hashlib
import re
import time
from typing import Any
from urllib.parse import parse_qs

from leaktap.addon.provider.lookups import is_read
from leaktap.addon.provider.response import Response, Write, json_response
from leaktap.addon.provider.side_routes import answer_side_route
from leaktap.addon.scan.compression import decoded_or_raw
from leaktap.spec.dialects import path_of
from leaktap.spec.observation import Answer, Message

ISSUED = "issued-by-leaktap-and-worth-nothing"
"""Every token and secret key that a login gets."""

_ACCESS_KEY = "ASIA" + "LEAKTAP".ljust(16, "0")
_HOUR = 3600
_LOGIN = re.compile(r"(?i)[/_-](tokens?|log-?in|sign-?in|auth|authenticate|sessions?)/?$")
_TOKEN_KEYS = ("access_token", "accessToken", "token")
_STS_ACTION = re.compile(rb"(?:\A|[&?])Action=(AssumeRole\w{0,20}|GetSessionToken|GetCallerIdentity)\b")
_SIGNED_FOR_S3 = re.compile(r"(?:/|%2F)s3(?:/|%2F)aws4_request")

# Each service's path, with the status and the JSON that its own server answers.
_FIXED: tuple[tuple[str, int, Any], ...] = (
    (r"/api/public/ingestion$", 207, {"successes": [], "errors": []}),  # Langfuse
    (r"/v0\.\d/traces$", 200, {"rate_by_service": {}}),  # the Datadog agent
    (r"/api/v2/(logs|llmobs|series)$", 202, {}),  # Datadog
    (r"/runs/(batch|multipart)$", 202, {}),  # LangSmith
    (r"/services/collector", 200, {"text": "Success", "code": 0}),  # Splunk
    (r"/_bulk$", 200, {"took": 0, "errors": False, "items": []}),  # Elasticsearch
    (r"/loki/api/v1/push$", 204, None),
    (r"^/(batch|capture|e|i/v\d/.*)/?$", 200, {"status": 1, "results": {}}),  # PostHog
    (r"/mlflow/experiments/get", 200, {"experiment": {"experiment_id": "1", "lifecycle_stage": "active"}}),
    (r"^/collections/[^/]+/exists$", 200, {"result": {"exists": True}, "status": "ok"}),  # Qdrant
)
_CREATED = {"id": "1", "ok": True}
"""Many senders first create a project or a run, and then write to its id."""
_IS_ELASTICSEARCH = (("x-elastic-product", "Elasticsearch"),)


def receipt(request: Message, origin: str) -> Response:
    """`origin` is the scheme and host that the request was meant for."""
    if (usual := answer_side_route(request, {})).status == 200:
        return usual
    path, body = path_of(request.target), decoded_or_raw(request)
    headers = _IS_ELASTICSEARCH if request.header("x-elastic-client-meta") else ()
    for pattern, status, answer in _FIXED:
        if re.search(pattern, path):
            return json_response(status, answer, headers=headers)
    usual = json_response(200, {} if is_read(request) else _CREATED, headers=headers)
    return _login(request, body, origin) or _upload(request, body, origin) or usual


def is_login(request: Message) -> bool:
    return _login(request, decoded_or_raw(request), "") is not None


def _login(request: Message, body: bytes, origin: str) -> Response | None:
    path, expiry = path_of(request.target), int(time.time()) + _HOUR
    expires = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(expiry))
    if "/.well-known/" in path:
        issuer = origin + path.partition("/.well-known/")[0]
        names = ("authorization", "token", "userinfo")
        endpoints = {f"{name}_endpoint": f"{issuer}/{name}" for name in names}
        return json_response(200, {"issuer": issuer, "jwks_uri": f"{issuer}/keys", **endpoints})
    if path.endswith("/discovery/instance"):  # Microsoft Entra asks whether it knows an authority.
        asked = parse_qs(request.target.partition("?")[2]).get("authorization_endpoint", [origin])[0]
        found = f"{asked.partition('/oauth2/')[0]}/v2.0/.well-known/openid-configuration"
        return json_response(200, {"tenant_discovery_endpoint": found, "metadata": []})
    if path.endswith(":generateAccessToken"):  # Google's impersonation of a service account
        return json_response(200, {"accessToken": ISSUED, "expireTime": expires})
    if _LOGIN.search(path) or b"grant_type" in body[:4096]:
        lifetime = {"expires_in": _HOUR, "expires_on": str(expiry)}
        return json_response(200, {**dict.fromkeys(_TOKEN_KEYS, ISSUED), "token_type": "Bearer", **lifetime})
    if action := _STS_ACTION.search(body[:4096] or request.target.encode(errors="replace")):
        name, arn = action[1].decode(), "arn:aws:sts::000000000000:assumed-role/leaktap/leaktap"
        keys = {"AccessKeyId": _ACCESS_KEY, "SecretAccessKey": ISSUED, "SessionToken": ISSUED}
        result = {
            "Credentials": keys | {"Expiration": expires},
            "AssumedRoleUser": {"Arn": arn, "AssumedRoleId": "leaktap"},
            "Account": "0" * 12,
            "Arn": arn,
        }
        return _xml(200, {f"{name}Response": {f"{name}Result": result}})
    return None


def _upload(request: Message, body: bytes, origin: str) -> Response | None:
    content_type = request.header("content-type")
    if content_type.startswith("application/grpc"):
        # One empty message, which is a valid one of any type. HTTP/2 sends the status as a trailer.
        return _plain(200, bytes(5), ("content-type", "application/grpc"), ("grpc-status", "0"))
    if request.header("x-amz-target") == "AmazonSQS.GetQueueUrl":
        return json_response(200, {"QueueUrl": f"{origin}/queue"})
    if _SIGNED_FOR_S3.search(request.header("authorization") + request.target):
        return _s3(request, body)
    if request.header("x-ms-version") and request.start == "PUT":  # Azure Storage
        return _plain(201, b"")
    if request.start == "POST" and "uploadType=resumable" in request.target:  # Google Cloud Storage
        return _plain(200, b"", ("location", f"{origin}/upload?upload_id=1"))
    if "protobuf" in content_type:
        return _plain(200, b"", ("content-type", "application/x-protobuf"))
    return None


def _s3(request: Message, body: bytes) -> Response:
    """A bucket that takes everything and holds nothing."""
    query = parse_qs(request.target.partition("?")[2], keep_blank_values=True)
    tag = f'"{hashlib.md5(body, usedforsecurity=False).hexdigest()}"'
    if request.start == "POST":
        name = "InitiateMultipartUploadResult" if "uploads" in query else "CompleteMultipartUploadResult"
        return _xml(200, {name: {"UploadId": "1", "ETag": tag}})
    if request.start == "GET" and query.keys() & {"list-type", "prefix", "location"}:
        return _xml(200, {"ListBucketResult": {"KeyCount": "0", "IsTruncated": "false"}})
    if request.start == "GET":
        return _xml(404, {"Error": {"Code": "NoSuchKey"}})
    return _plain(200, b"", ("etag", tag))


def _xml(status: int, tree: dict[str, Any]) -> Response:
    def written(node: Any) -> str:
        return node if isinstance(node, str) else "".join(f"<{k}>{written(v)}</{k}>" for k, v in node.items())

    return _plain(status, written(tree).encode(), ("content-type", "text/xml"))


def _plain(status: int, body: bytes, *headers: tuple[str, str]) -> Response:
    return Response(headers=headers, writes=(Write(body),) if body else (), answer=Answer(status=status))
