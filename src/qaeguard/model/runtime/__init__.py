"""The compiled scorer."""
