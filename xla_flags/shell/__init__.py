"""Work out what shell text would do, without running it. This package knows nothing of flags.

`syntax` parses, with tree-sitter-bash. `expansion` gives a word its value, and `interpreter` follows a script to the
programs that it starts. What only running it would tell is kept in a value as an unknown part: see `values`.
"""
