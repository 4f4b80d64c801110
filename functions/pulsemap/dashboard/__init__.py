"""Renders the fleet as HTML, for the first widget of the CloudWatch dashboard."""
