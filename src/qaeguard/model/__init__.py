"""The estimators, their training, the scorer and the model file."""
