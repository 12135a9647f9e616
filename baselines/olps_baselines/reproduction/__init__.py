"""Recomputing the figures that the papers and the authors' programs give."""
