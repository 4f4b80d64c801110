"""Compares a sink with the health of its workloads, and makes the calls that move traffic."""
