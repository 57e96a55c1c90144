"""This is the one loop that submits trials, follows them, records them and resumes them."""
