"""The only reader of settings: burnbot.yaml, and secrets from the environment."""
