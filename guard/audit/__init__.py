"""Logs in, verdicts out.

`files` turns paths into records, `formats` reads each record, and `joining` puts together what is spread
over several. `reading` drives those three, `judging` runs the detector, and `results` adds it all up.
Every stage streams; what must be remembered goes to a scratch database, not to memory.
"""
