"""One file for each strategy or family of strategies."""
