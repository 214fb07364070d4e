"""CollaSet, as two services that share nothing but the API server: scale and update."""
