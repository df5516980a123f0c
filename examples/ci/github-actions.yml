# Previews through a gateway, with no secret. Save this as .github/workflows/preview.yml; README.md beside it lists the settings.
name: preview

on:
  pull_request:
    types: [opened, reopened, synchronize, closed]

permissions:
  contents: read
  id-token: write # postern asks for the job's own token

# One run at a time for each pull request, so that a close comes after the deploy before it.
concurrency:
  group: preview-${{ github.event.number }}

jobs:
  preview:
    # Forks get no token from GitHub, and so no previews from here.
    if: github.event.pull_request.head.repo.id == github.event.repository.id
    runs-on: ubuntu-latest
    timeout-minutes: 20
    # A branch's name is its author's text, so it reaches the shell only as a variable.
    env:
      POSTERN_GATEWAY: ${{ vars.PREVIEW_GATEWAY }}
      REPO: ${{ github.repository }}
      PR: ${{ github.event.number }}
      SHA: ${{ github.event.pull_request.head.sha }}
      BRANCH: ${{ github.head_ref }}
    steps:
      - name: Install Postern
        env:
          BINARY_URL: ${{ vars.PREVIEW_BINARY_URL }}
          BINARY_SHA256: ${{ vars.PREVIEW_BINARY_SHA256 }}
        run: |
          mkdir "$RUNNER_TEMP/bin"
          curl --fail --silent --show-error --location --output "$RUNNER_TEMP/bin/postern" "$BINARY_URL"
          echo "$BINARY_SHA256  $RUNNER_TEMP/bin/postern" | sha256sum --check --quiet
          chmod +x "$RUNNER_TEMP/bin/postern"
          echo "$RUNNER_TEMP/bin" >> "$GITHUB_PATH"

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
