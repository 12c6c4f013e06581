"""Reads messages, tool calls and images, for every shape that holds a chat."""
