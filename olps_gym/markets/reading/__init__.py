"""The reader of users' prices.

A file or a DataFrame becomes a `Table` of named columns, its layout turns that into `Quotes`
(a number per date and asset), and `assembly` checks those and makes a market's arrays.
"""
