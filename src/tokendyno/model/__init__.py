"""The values that all packages share: points, results, metrics and hardware."""
