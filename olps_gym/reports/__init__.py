"""Rankings as tables, as a page, and as a folder of both."""
