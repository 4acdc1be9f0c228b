"""From frames to bins to amplitudes."""
