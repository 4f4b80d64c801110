"""Reaps, expires and deletes workloads, once their sinks can do without them."""
