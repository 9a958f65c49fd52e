"""The whole job on a sample incident."""
