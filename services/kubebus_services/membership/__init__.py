"""Member clusters: `membership` on the hub, and `member-agent` on each of them."""
