"""Slash commands, clicks and forms."""
