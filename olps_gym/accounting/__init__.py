"""The one accounting path: the terms of trade, the projection, and a period's arithmetic."""
