"""The mathematics that several strategies share."""
