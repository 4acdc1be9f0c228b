"""Following live logs: alerts and health."""
