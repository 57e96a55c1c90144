"""Keep runs as versioned objects that are written only once. docs/store.md gives the layout."""
