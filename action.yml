name: burnbot gate
description: Fail the job while a service or agent is frozen in .deploy-policy/freeze.yaml.
branding:
  icon: pause-circle
  color: blue

inputs:
  service:
    description: The service or agent, exactly as the freeze file names it.
    required: true
  file:
    description: The freeze file, in a checkout that an earlier step made.
    default: .deploy-policy/freeze.yaml
  override:
    description: Ship in spite of a freeze, for this reason. Empty means no override.
    default: ""
  url:
    description: burnbot's address, to announce an override in Slack.
    default: ""
  token:
    description: BURNBOT_TOKEN, for that announcement.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    # The gate needs only a few of burnbot's libraries, and keeps them out of the job's own Python.
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv --without-pip "$RUNNER_TEMP/burnbot"
        install=("$PYTHON" -I -m pip --python "$RUNNER_TEMP/burnbot/bin/python" install --quiet --disable-pip-version-check)
        "${install[@]}" --constraint "$GITHUB_ACTION_PATH/requirements.lock" cyclopts httpx python-dateutil pyyaml
        "${install[@]}" --no-deps "$GITHUB_ACTION_PATH"
    # Inputs travel as variables, so the shell never reads them as code.
    - shell: bash
      env:
        SERVICE: ${{ inputs.service }}
        FILE: ${{ inputs.file }}
        OVERRIDE: ${{ inputs.override }}
        BURNBOT_URL: ${{ inputs.url }}
        BURNBOT_TOKEN: ${{ inputs.token }}
      run: |
        "$RUNNER_TEMP/burnbot/bin/burnbot" gate --service="$SERVICE" --file="$FILE" --override="$OVERRIDE"
