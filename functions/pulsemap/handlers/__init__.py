"""The Lambda functions: each takes an AWS event, does its work, and emits logs and metrics."""

import gc

# Imports make no garbage, but by default the collector would scan their objects again and again.
gc.set_threshold(500_000)
