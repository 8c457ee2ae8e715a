"""From paths to records: archives, JSON and tables. Nothing here knows a vendor's format."""
