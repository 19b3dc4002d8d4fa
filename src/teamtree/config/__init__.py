"""Settings. Import from its modules."""
