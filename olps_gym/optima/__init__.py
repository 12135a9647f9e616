"""The best past-only policies on generated markets, under the terms for which they are known."""
