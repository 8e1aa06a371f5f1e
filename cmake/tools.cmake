# The tools and the command.
