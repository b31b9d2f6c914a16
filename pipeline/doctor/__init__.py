"""`verdigris doctor`: what this machine can do and what is missing. Nothing here changes the disk."""
