"""The bridge: watches to mirrors, reports to status, status to the feed."""
