"""Runs the selectors, and stores each check's targets and each sink's workloads."""
