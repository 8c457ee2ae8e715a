"""What an audit gives: rows, a summary, a report, a sample to label and preference pairs."""
