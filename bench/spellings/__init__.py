"""Each workload as a skilled user of each peer would write it: one module a peer."""
