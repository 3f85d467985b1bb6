"""Runs a federation on this machine: the directories, certificates and processes of its parties."""
