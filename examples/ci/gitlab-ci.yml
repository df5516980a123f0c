# Previews through a gateway, with no secret. Include this in .gitlab-ci.yml; README.md beside it lists the settings.
.postern:
  image: alpine:3
  stage: deploy
  id_tokens:
    POSTERN_ID_TOKEN: # the job's own token
      aud: postern
  before_script:
    - apk add --no-cache jq
    - wget -q -O /usr/local/bin/postern "$PREVIEW_BINARY_URL"
    - echo "$PREVIEW_BINARY_SHA256  /usr/local/bin/postern" | sha256sum -c
    - chmod +x /usr/local/bin/postern
    - export POSTERN_GATEWAY="$PREVIEW_GATEWAY"

preview:
  extends: .postern
  rules:
    # Not for forks: their pipelines run their own version of this file.
    - if: $CI_MERGE_REQUEST_IID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
  # One job at a time for each merge request, so that a stop comes after the deploy before it.
  resource_group: preview-$CI_MERGE_REQUEST_IID
  script:
    - >-
      postern provision -f deploy/preview --repo "$CI_PROJECT_PATH" --pr "$CI_MERGE_REQUEST_IID"
      --sha "$CI_COMMIT_SHA" --branch="$CI_MERGE_REQUEST_SOURCE_BRANCH_NAME" --wait -o json > preview.json
    - jq -r '"PREVIEW_URL=\(.url // "")"' preview.json > preview.env
  artifacts:
    reports:
      dotenv: preview.env
  environment:
    name: preview/$CI_MERGE_REQUEST_IID
    url: $PREVIEW_URL
    on_stop: stop-preview

# GitLab runs this when the merge request is merged or closed.
stop-preview:
  extends: .postern
  rules:
    - if: $CI_MERGE_REQUEST_IID && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_MERGE_REQUEST_PROJECT_ID
      when: manual
      allow_failure: true
  resource_group: preview-$CI_MERGE_REQUEST_IID
  variables:
    GIT_STRATEGY: none # the branch may be gone
  script:
    - postern teardown --repo "$CI_PROJECT_PATH" --pr "$CI_MERGE_REQUEST_IID" --wait
  environment:
    name: preview/$CI_MERGE_REQUEST_IID
    action: stop
