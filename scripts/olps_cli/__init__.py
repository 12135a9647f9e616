"""The olps-gym command."""
