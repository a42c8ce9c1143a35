"""Live streams: fetched under the same rules as any source, and cut into windows that are analysed as files."""
