"""Turn a launch script, a pasted command line or a manifest into a recipe. Nothing is run.

`scripts` and `manifests` make a `Draft`, which holds recipe keys and the shell text that each host would run.
`host_command` turns that text into keys too. What cannot be known stays in the values as the shell reader's gaps, until
`gaps` takes them out and names what the user must give. `importer` does these in order, and writes the file.
"""
