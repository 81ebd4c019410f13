"""What happens in each round type: what a participant sends, and what a server makes of it.

Each file here has `contribute` and `decide` for one of `protocol.round_types`.
"""
