"""The state of a run, and the rules of a team. Import from its modules."""
