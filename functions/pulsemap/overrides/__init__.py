"""Maintenance, pins and freezes: starts and ends them, and has workloads probed afterwards."""
