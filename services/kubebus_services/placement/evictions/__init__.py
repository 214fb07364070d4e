"""Evictions: how they are judged and carried out, and the commands that drain a member."""
