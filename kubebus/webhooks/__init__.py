"""Serves a service's validators, defaulters and conversions to the API server.

`admission` and `conversion` answer reviews, and `configuration` has the objects that make the API
server send them. `serving` runs the `server`, whose `certificates` `registration` keeps current.
"""
