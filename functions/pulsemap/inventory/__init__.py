"""Validates and stores the specs and pushed statuses that users declare."""
