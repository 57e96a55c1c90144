"""This package shows stored runs: in the terminal, as pages and files, and as rows in BigQuery."""
