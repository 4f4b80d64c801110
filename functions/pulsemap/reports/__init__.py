"""Read-only reports on the stack, for the command line, the dashboard and the API."""
