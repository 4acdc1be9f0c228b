"""An intrusion detector for IoT traffic, on an exactly simulated quantum model."""
