"""The life of a run: preflight, scheduler, submissions, resume and clean. Import from its modules."""
