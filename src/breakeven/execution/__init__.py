"""Running one call: on a device, on a cluster, or as many fits at once."""
