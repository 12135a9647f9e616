"""The short table that an object shows in a notebook."""

import html

import pandas as pd


def table(caption: str, cells: pd.DataFrame, *below: str) -> str:
    """Return HTML in which every name stays text."""
    body = cells.to_html(max_rows=20, float_format="{:.4g}".format, na_rep="–", border=0)
    notes = "".join(f"<p>{html.escape(text)}</p>" for text in below)
    return f"<div><p><b>{html.escape(caption)}</b></p>{body}{notes}</div>"
