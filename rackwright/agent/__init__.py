"""The code that runs on a node, as root, to read or change many things in one round trip.

It arrives on standard input and is never installed. It decides nothing, and uses only the
standard library of Python 3.9.
"""
