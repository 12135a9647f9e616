"""Rank agents that met the same market, and say how much of the ranking is luck."""
