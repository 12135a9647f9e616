"""The accounting and the environment in tensors, so that gradients flow through them."""
