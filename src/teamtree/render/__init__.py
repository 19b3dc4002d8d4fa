"""Results as text. Import from its modules."""
