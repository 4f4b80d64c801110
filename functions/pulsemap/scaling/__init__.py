"""Acts on an Auto Scaling group: holds launches, drains terminations, and replaces the dead."""
