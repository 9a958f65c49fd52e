name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # Debian has a package of every server that the tests start.
    container: python:3.11-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run

  action:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v4
      - run: |
          echo 'frozen: [{app: checkout-api, until: 2999-01-01}]' > freeze.yaml
      - uses: ./
        with:
          service: search-api
          file: freeze.yaml
      - id: frozen
        uses: ./
        continue-on-error: true
        with:
          service: checkout-api
          file: freeze.yaml
      - name: The frozen service was stopped
        if: steps.frozen.outcome != 'failure'
        run: exit 1
