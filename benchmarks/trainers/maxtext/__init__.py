"""All that slicebench knows of MaxText."""
