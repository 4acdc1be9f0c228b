"""Training, scoring and evaluating files, on threads or a cluster; the demo."""
