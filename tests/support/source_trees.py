"""A small git checkout with a trainer in it."""

import subprocess

TRAIN = ["train.py"]
_FILES = {
    ".gitignore": "*.log\n",
    "src/speed.py": "SECONDS = 1\n",
    "train.py": "from speed import *\nfor step in range(4): print(f'completed step: {step}, seconds: {SECONDS}')\n",
}


def checkout(folder):
    for name, text in _FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for args in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        subprocess.run([*git, *args], cwd=folder, check=True, capture_output=True)
    return folder
