"""Works out each workload's health and desired state from its statuses and overrides."""
