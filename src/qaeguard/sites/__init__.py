"""Synthetic sites of hosts and infections, and the training of the model that ships."""
