"""What `bayes-kelly` learns: the risks, the effects, and how far to trust them."""
