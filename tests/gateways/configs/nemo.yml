# NeMo Guardrails, with rails that block the patterns of portkey-patterns.txt in both directions.
models:
  - {type: main, engine: openai, model: gpt-4o-mini, parameters: {base_url: "${upstream}"}}
passthrough: true
rails:
  config:
    regex_detection:
      input: {patterns: ${patterns}}
      output: {patterns: ${patterns}}
  input:
    flows: [regex check input]
  output:
    flows: [regex check output]
    streaming: {enabled: true, stream_first: false}
