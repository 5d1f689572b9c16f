# LiteLLM with pii_guard.py, which it looks for beside this file.

# Name each model. "openai/*" includes some, such as ft:babbage-002, for which LiteLLM answers a chat request
# in the format of /completions.
model_list:
  - model_name: gpt-4o-mini
    litellm_params:
      model: openai/gpt-4o-mini
      api_base: os.environ/OPENAI_BASE_URL
      api_key: os.environ/OPENAI_API_KEY
  - model_name: gpt-3.5-turbo-instruct
    litellm_params:
      model: openai/gpt-3.5-turbo-instruct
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
