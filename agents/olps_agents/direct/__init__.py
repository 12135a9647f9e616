"""The default learner, `direct`: return forecasts, a risk model and an optimiser.

`network` decides, from `inputs`, `forecast`, `risk` and `account`. The other modules train it.
"""
