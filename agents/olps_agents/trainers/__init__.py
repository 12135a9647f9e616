"""The two ways to train: by the gradient of the accounting, and by SB3's algorithms."""
