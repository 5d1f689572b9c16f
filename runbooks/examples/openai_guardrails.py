from guardrails import GuardrailsAsyncOpenAI

MASK = {"guardrails": [{"name": "Contains PII", "config": {"entities": ["EMAIL_ADDRESS"]}}]}
BLOCK = {"guardrails": [{"name": "Contains PII", "config": {"entities": ["EMAIL_ADDRESS"], "block": True}}]}


async def guarded(request, base_url):
    client = GuardrailsAsyncOpenAI({"pre_flight": MASK, "output": BLOCK}, base_url=base_url, api_key="unused")
    return await client.chat.completions.create(**request)
