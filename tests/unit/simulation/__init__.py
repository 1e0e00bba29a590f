"""A cluster with no guests, for the engine and the agent.

The commands, the engine, pyinfra and the agent are the real ones, and each node's files lie in a
temporary folder. SSH, the clock and the programs that the agent starts are stand-ins.
"""
