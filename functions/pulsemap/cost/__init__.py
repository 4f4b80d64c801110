"""Estimates what a stack uses, and what that costs."""
