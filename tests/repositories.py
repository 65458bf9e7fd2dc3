"""git, whatever this machine's own settings are."""

import subprocess

_SETTINGS = (
    "user.name=a",
    "user.email=a@example.com",
    "commit.gpgsign=false",
    "protocol.file.allow=always",
)


def git(folder, *words):
    command = ["git", *(part for each in _SETTINGS for part in ("-c", each)), *words]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
