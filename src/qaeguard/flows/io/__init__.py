"""From paths to chunks of whole records."""
