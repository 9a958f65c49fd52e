name: burnbot gate
description: Fail the job while a service or agent is frozen, or, after a deploy, unless that deploy is ok.
branding:
  icon: pause-circle
  color: blue

inputs:
  command:
    description: "`gate` before a deploy, or `watch` after it."
    default: gate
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
    description: burnbot's address. `watch` asks it, and `gate` announces an override through it.
    default: ""
  token:
    description: BURNBOT_TOKEN, for that address.
    default: ""
  version:
    description: For `watch`, the version that was deployed.
    default: ""
  timeout:
    description: For `watch`, how long to wait for a verdict.
    default: 30m

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    # Only a few of burnbot's libraries are needed, and they are kept out of the job's own Python.
    # Without `update-environment`, Python finds its shared library only where a hosted runner has it.
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/*}/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        "$PYTHON" -I -m venv --without-pip "$RUNNER_TEMP/burnbot"
        install=("$PYTHON" -I -m pip --python "$RUNNER_TEMP/burnbot/bin/python" install --quiet --disable-pip-version-check)
        "${install[@]}" --constraint "$GITHUB_ACTION_PATH/requirements.lock" cyclopts httpx pydantic python-dateutil pyyaml
        "${install[@]}" --no-deps "$GITHUB_ACTION_PATH"
    # Inputs travel as variables, so the shell never reads them as code.
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        COMMAND: ${{ inputs.command }}
        VERSION: ${{ inputs.version }}
        TIMEOUT: ${{ inputs.timeout }}
        SERVICE: ${{ inputs.service }}
        FILE: ${{ inputs.file }}
        OVERRIDE: ${{ inputs.override }}
        BURNBOT_URL: ${{ inputs.url }}
        BURNBOT_TOKEN: ${{ inputs.token }}
      run: |
        export LD_LIBRARY_PATH="${PYTHON%/*}/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        burnbot="$RUNNER_TEMP/burnbot/bin/burnbot"
        case "$COMMAND" in
          gate) "$burnbot" gate --service="$SERVICE" --file="$FILE" --override="$OVERRIDE" ;;
          watch) "$burnbot" watch --service="$SERVICE" --version="$VERSION" --timeout="$TIMEOUT" ;;
          *) echo "command is gate or watch." >&2; exit 2 ;;
        esac
