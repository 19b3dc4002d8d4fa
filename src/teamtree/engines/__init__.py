"""Drive one member for one turn. Import from its modules: the API engine is slow to import."""
