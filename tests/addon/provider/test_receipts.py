"""What other hosts answer, and the codings that their senders use. Real SDKs try them in test_senders.py."""

import gzip
import json

import cramjam
import pytest

from leaktap.addon.flows.credentials import Masker
from leaktap.addon.provider.lookups import is_lookup
from leaktap.addon.provider.receipts import receipt
from leaktap.addon.scan import decode_body
from leaktap.spec.observation import Message

TEXT = b"\n\x20my key is hunter2hunter2, " * 9
FOR_S3 = (("authorization", "AWS4-HMAC-SHA256 Credential=A/20300101/us-east-1/s3/aws4_request"),)


def answer(target, body=b"", method="POST", headers=()):
    reply = receipt(Message(start=method, target=target, body=body, headers=headers), "https://id.test")
    return reply.status, b"".join(write.data for write in reply.writes)


def test_discovery_leads_to_a_token():
    found = json.loads(answer("/tenant/.well-known/openid-configuration", method="GET")[1])
    assert found["issuer"] == "https://id.test/tenant"
    assert json.loads(answer(found["token_endpoint"], b"scope=logs")[1])["access_token"]


@pytest.mark.parametrize(
    ("request_", "status", "said"),
    [
        (("/", b"Action=AssumeRoleWithWebIdentity&Version=2011-06-15"), 200, b"<SessionToken>"),
        (("/logs/a?uploads", b"", "POST", FOR_S3), 200, b"<UploadId>"),
        (("/cache/a", b"", "GET", FOR_S3), 404, b"NoSuchKey"),
        (("/api/v1/auth/login", b"{}"), 200, b'"token"'),
        (("/i/v1/analytics/events", b"{}"), 200, b'"results"'),
        (("/v1/project", b"{}"), 200, b'"id"'),
        (("/api/2.0/mlflow/experiments/get-by-name?experiment_name=a", b"", "GET"), 200, b'"active"'),
        (("/collections/cache/exists", b"", "GET"), 200, b'"exists"'),
        (("/", b"{}", "POST", (("x-amz-target", "AmazonSQS.GetQueueUrl"),)), 200, b'"QueueUrl"'),
        (("/Export", bytes(5), "POST", (("content-type", "application/grpc"),)), 200, bytes(5)),
    ],
)
def test_a_sender_gets_what_it_takes_for_success(request_, status, said):
    got, body = answer(*request_)
    assert got == status and said in body


def test_a_resumable_upload_is_told_where_to_send_its_bytes():
    reply = receipt(Message(start="POST", target="/upload/b/logs/o?uploadType=resumable"), "https://id.test")
    assert dict(reply.headers)["location"].startswith("https://id.test/")


@pytest.mark.parametrize("target", ["/logs", "/_bulk"])
def test_elasticsearchs_client_is_told_that_it_reached_elasticsearch(target):
    request = Message(start="PUT", target=target, headers=(("X-Elastic-Client-Meta", "es=9"),))
    assert ("x-elastic-product", "Elasticsearch") in receipt(request, "https://search.test").headers


@pytest.mark.parametrize(
    ("line", "body", "header", "expected"),
    [
        ("GET https://store.test/indexes/chats?a=b", b"", (), True),
        ("GET /bigquery/v2/projects/p/datasets/d/tables/t", b"", (), True),
        ("GET /api/v2/auth/identity", b"", (), True),
        ("POST /graphql", b'{"query":"query Project($name: String!) {}"}', (), True),
        ("POST /", b"SELECT version(), timezone()", (), True),
        ("POST /", b'["GET","key"]', (), True),
        ("POST /", b"{}", ("X-Amz-Target", "DynamoDB_20120810.DescribeTable"), True),
        ("HEAD /logs", b"", ("x-elastic-client-meta", "es=9"), True),
        ("POST /logs/_doc", b"{}", ("x-elastic-client-meta", "es=9"), False),
        ("POST /", b"{}", ("X-Amz-Target", "Logs_20140328.PutLogEvents"), False),
        ("POST /graphql", b'{"query":"mutation Add {}"}', (), False),
        ("GET /releases/latest", b"", (), False),
    ],
)
def test_a_lookup_is_told_from_a_write_and_from_a_download(line, body, header, expected):
    method, target = line.split()
    request = Message(start=method, target=target, body=body, headers=(header,) if header else ())
    assert is_lookup(request) is expected


def in_aws_chunks(data):
    chunks = [data[:17], data[17:]]
    framed = b"".join(b"%x;chunk-signature=ab\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks)
    return framed + b"0\r\nx-amz-checksum-crc32:AAAA\r\n\r\n"


@pytest.mark.parametrize(
    ("headers", "body"),
    [
        ({"content-encoding": "aws-chunked"}, in_aws_chunks(TEXT)),
        ({"content-encoding": "aws-chunked,gzip"}, in_aws_chunks(gzip.compress(TEXT))),
        ({"x-amz-content-sha256": "STREAMING-A", "x-amz-decoded-content-length": "9"}, in_aws_chunks(TEXT)),
        ({"content-encoding": "snappy"}, bytes(cramjam.snappy.compress_raw(TEXT))),
        ({"content-encoding": "snappy"}, bytes(cramjam.snappy.compress(TEXT))),
        ({"content-type": "application/x-protobuf"}, bytes(cramjam.snappy.compress_raw(TEXT))),
        ({"content-type": "application/x-protobuf"}, TEXT),
    ],
    ids=range(7),
)
def test_a_body_is_decoded_and_its_credentials_can_be_masked(headers, body):
    message = Message(headers=tuple(headers.items()), body=body)
    assert decode_body(message) == TEXT
    assert decode_body(Masker(["hunter2hunter2"]).message(message)) == TEXT.replace(b"hunter2", b"*" * 7)


@pytest.mark.parametrize(
    ("coding", "body"), [("aws-chunked", b"ff\r\nshort"), ("snappy", b"\xff\xff\xff\xff\x0fa")]
)
def test_a_damaged_or_oversized_body_is_refused(coding, body):
    with pytest.raises(ValueError, match=coding):
        decode_body(Message(headers=(("content-encoding", coding),), body=body))
