"""Lists the servers that others run, and maintains a Workload for each of them."""
