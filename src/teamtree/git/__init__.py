"""The only code that runs git. Import from its modules."""
