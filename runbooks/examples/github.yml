# .github/workflows/leaktap.yml: fails a pull request on what its base branch does not also fail.
name: leaktap
on: pull_request

permissions:
  contents: read

jobs:
  leaktap:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base

      # Install your gateway's dependencies here.

      # Replace OWNER and COMMIT with the repository that holds leaktap, and a commit of it.
      - uses: OWNER/leaktap@COMMIT
        env:
          CONFORMANCE_TARGET_API_KEY: ${{ secrets.GATEWAY_TEST_KEY }}
        with:
          target-base-url: http://127.0.0.1:4000/v1
          start-command: python -m gateway --port 4000
          upstream-env: OPENAI_BASE_URL
          target-version: ${{ github.event.pull_request.head.sha }}
          baseline-base-url: http://127.0.0.1:4000/v1
          baseline-start-command: cd base && python -m gateway --port 4000
          baseline-version: ${{ github.event.pull_request.base.sha }}
          fail-on: new
