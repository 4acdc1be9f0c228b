"""What columns, values and labels mean."""
