"""Metrics, figures and HTML pages."""
