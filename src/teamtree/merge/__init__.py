"""The merge queue, and landing. Import from its modules."""
