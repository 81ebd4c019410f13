"""The contracts of protocol version 1: their code, their functions and their gas."""
