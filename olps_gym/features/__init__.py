"""What users compute from a market, features and universes: its dates, and checks for leaks."""
