"""One module per command, each with a click `command`. Heavy imports wait until a command runs."""
