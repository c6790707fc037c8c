"""Holds the helpers of the attacks that search for an answer."""
