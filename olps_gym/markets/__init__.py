"""Markets: bundled, synthetic, or read from users' prices."""
