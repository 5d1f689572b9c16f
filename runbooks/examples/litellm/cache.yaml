# config.yaml with a cache. It stays in memory, because LiteLLM caches a reply before it is redacted.
include: [config.yaml]

litellm_settings:
  cache: true
  cache_params: {type: local}
