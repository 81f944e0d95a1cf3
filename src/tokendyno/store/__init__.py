"""Results as files that never change, and an index that is only a cache of them."""
