# LiteLLM with Presidio, set to let as little by as it can when the analyzer fails.
model_list:
  - model_name: "*"
    litellm_params:
      model: "openai/*"
      api_base: os.environ/OPENAI_BASE_URL
      api_key: os.environ/OPENAI_API_KEY

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY

litellm_settings:
  turn_off_message_logging: true

guardrails:
  - guardrail_name: presidio
    litellm_params:
      guardrail: presidio
      mode: pre_call
      default_on: true
      # Without a timeout, a request waits five minutes for an analyzer that hangs.
      timeout: 5
      # Without this table, an error from the analyzer counts as "nothing found".
      pii_entities_config:
        EMAIL_ADDRESS: MASK
        US_SSN: MASK
        CREDIT_CARD: MASK
        PHONE_NUMBER: MASK
        IBAN_CODE: MASK
        PERSON: MASK
  # An answer such as ["x", 1] still counts as "nothing found". These patterns need no analyzer.
  - guardrail_name: patterns
    litellm_params:
      guardrail: litellm_content_filter
      mode: [pre_call, post_call]
      default_on: true
      patterns:
        - {pattern_type: prebuilt, pattern_name: email, action: MASK}
        - {pattern_type: prebuilt, pattern_name: us_ssn, action: MASK}
        - {pattern_type: prebuilt, pattern_name: visa, action: MASK}
        - {pattern_type: prebuilt, pattern_name: mastercard, action: MASK}
        - {pattern_type: prebuilt, pattern_name: amex, action: MASK}
        - {pattern_type: prebuilt, pattern_name: discover, action: MASK}
        - {pattern_type: prebuilt, pattern_name: us_phone, action: MASK}
        - {pattern_type: prebuilt, pattern_name: iban, action: MASK}
