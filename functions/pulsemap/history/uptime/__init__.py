"""Saves the spans of each status as they end, and adds them up into uptime."""
