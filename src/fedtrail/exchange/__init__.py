"""The model exchange: publishing, sharing, pulling and recalling model files."""
