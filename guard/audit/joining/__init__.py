"""Conversations that are spread over many records, put together so that each reply counts once."""
