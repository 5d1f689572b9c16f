# LiteLLM's own filter in front of Gemini, Bedrock, Azure and an MCP server, all played by the capture.
model_list:
  - model_name: gemini
    litellm_params:
      model: gemini/gemini-2.5-flash
      api_base: "${upstream_root}/v1beta"
      api_key: upstream-key
  - model_name: bedrock
    litellm_params:
      model: bedrock/converse/us.amazon.nova-pro-v1:0
      api_base: "${upstream_root}"
      aws_bedrock_runtime_endpoint: "${upstream_root}"
      aws_region_name: us-east-1
      aws_access_key_id: upstream-key
      aws_secret_access_key: unused
  - model_name: azure
    litellm_params:
      model: azure/gpt-4o-mini
      api_base: "${upstream_root}"
      api_version: "2024-10-21"
      api_key: upstream-key

mcp_servers:
  crm:
    url: "${upstream_root}/mcp"
    transport: http
    auth_type: bearer_token
    authentication_token: upstream-key

general_settings:
  master_key: "${key}"

guardrails:
  - guardrail_name: pii
    litellm_params:
      guardrail: litellm_content_filter
      mode: [pre_call, post_call]
      default_on: true
      patterns:
        - {pattern_type: prebuilt, pattern_name: email, action: MASK}
