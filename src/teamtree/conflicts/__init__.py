"""Verdicts on pairs of sides, a merge order, and the search for a breaking pair."""
