"""What starts workers: this machine, or a cluster."""
