"""The paper's experiments, with baselines and ablations."""
