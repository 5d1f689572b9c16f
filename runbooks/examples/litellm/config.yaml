# LiteLLM with pii_guard.py, which it looks for beside this file.
model_list:
  - model_name: "*"
    litellm_params:
      model: "openai/*"
      api_base: os.environ/OPENAI_BASE_URL
      api_key: os.environ/OPENAI_API_KEY

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY

guardrails:
  - guardrail_name: pii
    litellm_params:
      guardrail: pii_guard.PiiGuard
      mode: [pre_call, post_call]
      default_on: true
