"""Runs once a minute, to repair what lost events and outside changes have left wrong."""
