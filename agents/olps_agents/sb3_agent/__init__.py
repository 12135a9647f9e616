"""Playing and saving a model that the user trained with Stable-Baselines3."""
