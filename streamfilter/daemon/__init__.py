"""The daemon: the pipeline, between a broker and the store."""
