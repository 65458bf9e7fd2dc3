name: Counted performance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  count:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    env:
      COUNT: >-
        pytest benchmarks --benchmark-only --kernbench-count
        --kernbench-level=quick --kernbench-filter=softmax,vexp,matmul
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - run: sudo apt-get update -qq && sudo apt-get install -y -qq valgrind
      - run: pip install -e ".[numba]"

      # Each push to main leaves a baseline, and a pull request is judged against the latest.
      - if: github.event_name == 'push'
        run: $COUNT --benchmark-json=baseline.json
      - if: github.event_name == 'push'
        uses: actions/cache/save@v4
        with:
          path: baseline.json
          key: counts-${{ github.sha }}
      - if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v4
        with:
          path: baseline.json
          key: counts-${{ github.event.pull_request.base.sha }}
          restore-keys: counts-
          fail-on-cache-miss: true
      - if: github.event_name == 'pull_request'
        run: $COUNT --benchmark-compare=baseline.json --kernbench-gate --kernbench-threshold=1%
