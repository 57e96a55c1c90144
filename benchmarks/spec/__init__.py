"""This package defines the recipe's keys, and reads recipes from files, Python and the command line."""
