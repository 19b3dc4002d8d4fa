"""Run a team of coding agents on one git repository, and get one tested branch."""
