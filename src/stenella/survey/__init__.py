"""The jobs behind the commands: each plans its work, runs the stages and commits the results."""
