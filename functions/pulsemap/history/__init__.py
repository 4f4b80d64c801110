"""Records changes of status, calls and commands as events, uptime and notifications."""
