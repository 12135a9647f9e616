"""Versioned tasks with known best policies, and one score."""
