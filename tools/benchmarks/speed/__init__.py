"""What ntlstream costs beside the simple scripts that it replaces, each pair in one run."""
