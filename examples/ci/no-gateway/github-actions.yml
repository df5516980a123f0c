# Previews with no gateway. Save this as .github/workflows/preview.yml; README.md beside it lists the settings.
name: preview

on:
  pull_request:
    types: [opened, reopened, synchronize, closed]
  schedule:
    - cron: "17 * * * *"

permissions:
  contents: read

# One run at a time for each pull request, so that a close comes after the deploy before it.
concurrency:
  group: preview-${{ github.event.number || 'tick' }}

jobs:
  preview:
    # Forks get no secrets from GitHub, and so no previews from here.
    if: github.event_name == 'schedule' || github.event.pull_request.head.repo.id == github.event.repository.id
    runs-on: ubuntu-latest
    timeout-minutes: 20
    # A branch's name is its author's text, so it reaches the shell only as a variable.
    env:
      REPO: ${{ github.repository }}
      PR: ${{ github.event.number }}
      SHA: ${{ github.event.pull_request.head.sha }}
      BRANCH: ${{ github.head_ref }}
    steps:
      - name: Install Postern
        env:
          BINARY_URL: ${{ vars.PREVIEW_BINARY_URL }}
          BINARY_SHA256: ${{ vars.PREVIEW_BINARY_SHA256 }}
          CLUSTER: ${{ secrets.PREVIEW_KUBECONFIG }}
        run: |
          mkdir "$RUNNER_TEMP/bin"
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/bin/postern" "$BINARY_URL"
          echo "$BINARY_SHA256  $RUNNER_TEMP/bin/postern" | sha256sum --check --quiet
          chmod +x "$RUNNER_TEMP/bin/postern"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"
          (umask 077 && printenv CLUSTER > "$RUNNER_TEMP/kubeconfig")
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"

      - if: github.event.pull_request.state == 'open'
        uses: actions/checkout@v5
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          persist-credentials: false

      - name: Provision
        if: github.event.pull_request.state == 'open'
        run: |
          postern provision -f deploy/preview --repo "$REPO" --pr "$PR" --sha "$SHA" --branch="$BRANCH" \
            --wait -o json > "$RUNNER_TEMP/preview.json"
          jq -r '"Preview \(.id) is \(.status) until \(.expiresAt): \(.url // "it has no URL")"' \
            "$RUNNER_TEMP/preview.json" >> "$GITHUB_STEP_SUMMARY"

      - name: Tear down
        if: github.event.pull_request.state == 'closed'
        run: postern teardown --repo "$REPO" --pr "$PR" --wait

      - name: Expire what is forgotten
        if: github.event_name == 'schedule'
        run: postern tick
