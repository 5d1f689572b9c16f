# The first config of runbooks/gateways.md: LiteLLM's own filter, masking email addresses.
model_list:
  - model_name: "*"
    litellm_params: {model: "openai/*", api_base: "${upstream}", api_key: unused}
general_settings: {master_key: "${key}"}
guardrails:
  - guardrail_name: pii
    litellm_params:
      guardrail: litellm_content_filter
      mode: [pre_call, post_call]
      default_on: true
      patterns:
        - {pattern_type: prebuilt, pattern_name: email, action: MASK}
