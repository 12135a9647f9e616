"""The reader of users' prices: file, table, layout, checked panel.

`files` splits a file into a grid of cells, and `grid` finds its `Table`; a DataFrame is one.
`layouts` turns a table into quotes, `joining` joins those of several tables, and `adjustments`
applies their dividends and splits. `sources` runs these steps in order.
"""
