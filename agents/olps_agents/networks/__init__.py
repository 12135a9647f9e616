"""The torch modules that turn an observation into weights, and those that value it.

Ours apply one small evaluator to every asset. Reordering the assets reorders the weights, any
number of assets will do, and each begins at equal weights. Stored agents hold these parameters by
name: a change to a name or to the arithmetic needs a new format version and a migration.
"""
