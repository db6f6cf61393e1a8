name: Tollgate
description: Check manifests, charts and kustomizations against admission policies, and annotate the pull request
inputs:
  policies:
    description: Sources of policies, one on each line
    required: true
  paths:
    description: Manifests, and directories of manifests, charts or kustomizations, one on each line
    required: true
  values:
    description: Values files for each chart, one on each line
  context:
    description: Files with what the cluster has, such as a `tollgate snapshot`, one on each line
  arguments:
    description: Other arguments for `tollgate check`, one on each line
runs:
  using: composite
  steps:
    - id: locate
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" locate'
    - if: steps.locate.outputs.key != ''
      uses: actions/cache/restore@v4
      id: restore
      with:
        path: ${{ runner.temp }}/tollgate
        key: ${{ steps.locate.outputs.key }}
    - if: steps.locate.outputs.key != '' && steps.restore.outputs.cache-hit != 'true'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" build'
    # Saved before the check, since a job that fails would not save it.
    - if: steps.locate.outputs.key != '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/tollgate
        key: ${{ steps.locate.outputs.key }}
    - id: check
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh" check'
      # In variables, the inputs are never read as shell code.
      env:
        INPUT_POLICIES: ${{ inputs.policies }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_VALUES: ${{ inputs.values }}
        INPUT_CONTEXT: ${{ inputs.context }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
