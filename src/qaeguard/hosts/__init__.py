"""Finding compromised hosts: context across flows, baselines, incidents and rules."""
