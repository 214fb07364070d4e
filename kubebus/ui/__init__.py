"""`kubebus ui`: a read-only web page of the status feed, and its data as JSON and as events."""
