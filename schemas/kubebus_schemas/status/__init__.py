"""Interprets a status on the feed, for the commands, the web page and notifications. No I/O."""
