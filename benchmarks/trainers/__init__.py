"""The programs that a recipe can run. The rest of slicebench reaches them only through base.py and registry.py."""
