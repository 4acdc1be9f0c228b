"""Following logs as they grow and rotate."""
