"""Probes each check's targets when they are due, and stores the statuses that changed."""
