"""Reads files of people, and enrolls, syncs or reconciles their rows. It returns data and prints nothing."""

# Import nothing here: the command line and the reader subprocess import this package at start-up.
