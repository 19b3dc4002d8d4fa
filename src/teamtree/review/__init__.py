"""Review and investigation teams. Import from its modules."""
