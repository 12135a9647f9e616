"""Charts as plain data, and Matplotlib figures of them. The report draws the same charts."""
