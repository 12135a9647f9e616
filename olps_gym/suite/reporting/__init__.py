"""From runs to what a card shows: aggregates, ranks, tables, charts and files."""
