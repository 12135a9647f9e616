"""Classic strategies."""
