"""The only code that runs commands, and the sandbox that it runs them in. Import from its modules."""
