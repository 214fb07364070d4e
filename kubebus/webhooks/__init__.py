"""Serves a service's validators, defaulters and conversions to the API server.

`admission` and `conversion` answer reviews, and `configuration` has the objects that make the API
server send them. `serving` starts the HTTPS `server`. `certificates` decides when to replace a key,
and `registration` stores the keys and tells the API server to trust them.
"""
