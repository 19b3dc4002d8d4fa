"""The only code that talks to GitHub. Import from its modules."""
