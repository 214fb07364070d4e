"""What a team needs to ship a controller without this repository: manifests, a chart, an image."""
