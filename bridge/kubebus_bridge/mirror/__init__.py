"""Watches the API server, and writes each view's objects to its stream, the *mirror*.

A watch event arrives in `shared_watch.SharedWatch._watch`. `writer.MirrorWriter.apply_event` asks
`index.MirrorIndex` which shards it concerns, and publishes it to each. From there,
`kubebus.cache.shard_consumer.ShardConsumer.put` receives it in a service and triggers a reconcile.

`watcher` takes each mirror from `lifecycle`, which opens it, through `lister` to a watch.
`change_hints` serves the controllers that watch every kind, which get no mirror.
"""
