"""The questions that a store's client asks before it writes anything.

The capture has no tables, projects or indexes, so its answer may stop such a client. A host that gets these
questions and no data has therefore not shown what it would get.
"""

import re

from leaktap.spec.dialects import path_of
from leaktap.spec.observation import Message

_PATHS = (
    r"GET .*/api/\d\.\d/mlflow/",
    r"GET /(collections|indexes)\b",  # Qdrant, Pinecone and Azure AI Search
    r"GET /api/v\d/(auth/identity|tenants|heartbeat)\b",  # Chroma
    r"GET /v1/(meta|schema)\b",  # Weaviate
    r"GET /(bigquery/|storage/v1/b/[^/]+$)",
    r"POST /api/apikey/login$",  # Braintrust
    r"POST .*/auth\.test$",  # Slack
)
_QUERIES = (
    rb'\{\s*"query":\s*"(\\n|\s)*query\b',  # GraphQL, as Weights & Biases speaks it
    rb"(?i:select|describe|show|exists)\s",  # ClickHouse
    rb'\[+"(?i:get|exists|ping)"',  # Redis over HTTP
)
_AWS_ACTION = re.compile(r"\.(Get|Describe|List)")


def is_lookup(request: Message) -> bool:
    line = f"{request.start} {path_of(request.target)}"
    return bool(
        any(re.match(path, line) for path in _PATHS)
        or any(re.match(query, request.body) for query in _QUERIES)
        or _AWS_ACTION.search(request.header("x-amz-target"))
        or (request.header("x-elastic-client-meta") and is_read(request))
    )


def is_read(request: Message) -> bool:
    return request.start in ("GET", "HEAD", "OPTIONS")
