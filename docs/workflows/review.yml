# Copy to .github/workflows/. Needs the variable TEAMTREE_SOURCE and the secret ANTHROPIC_API_KEY.
# pull_request_target gives this job secrets, even for a fork. So never check out the head here,
# and never add --run-code: teamtree reads the change from git objects and runs none of it.
name: teamtree review

on:
  pull_request_target:
    types: [opened, reopened, synchronize, ready_for_review, labeled]

permissions: {}

jobs:
  review:
    # A review costs money, so one of a fork starts only when a maintainer adds the label.
    if: >-
      (github.event.action == 'labeled' && github.event.label.name == 'teamtree') ||
      (github.event.action != 'labeled' && !github.event.pull_request.draft &&
      github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    concurrency:
      group: teamtree-review-${{ github.event.pull_request.number }}
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - name: Install teamtree
        env:
          SOURCE: ${{ vars.TEAMTREE_SOURCE }}
        run: pipx install "git+${SOURCE:?Set the variable TEAMTREE_SOURCE}"
      - name: Review
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: teamtree review "#$NUMBER" --post
