"""Each module defines a group of commands as `app`, and defers slow imports until a command runs."""
