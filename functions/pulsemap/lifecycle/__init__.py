"""Ends workloads: reads what their sinks still need, and gives reap marks and deletions."""
