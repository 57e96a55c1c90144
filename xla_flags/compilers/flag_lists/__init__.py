"""Read a compiler's own flags, with their types and defaults. No list is complete, so none may refuse a flag."""
