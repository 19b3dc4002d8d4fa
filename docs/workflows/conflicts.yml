# Copy to .github/workflows/. Needs the variable TEAMTREE_SOURCE.
# It calls no model, and runs no code of any pull request.
name: teamtree conflicts

on:
  schedule:
    - cron: "17 6 * * 1-5"
  workflow_dispatch:

permissions:
  contents: read
  pull-requests: read

jobs:
  conflicts:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - name: Install teamtree
        env:
          SOURCE: ${{ vars.TEAMTREE_SOURCE }}
        run: pipx install "git+${SOURCE:?Set the variable TEAMTREE_SOURCE}"
      - name: Compare the open pull requests
        env:
          GH_TOKEN: ${{ github.token }}
        # Exit 1 means that conflicts were found. They are news, not a failure of this job.
        run: teamtree conflicts --prs --format markdown >> "$GITHUB_STEP_SUMMARY" || [ $? -eq 1 ]
