"""Contests as tables and as a page."""
