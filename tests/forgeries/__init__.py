"""Every known way to forge a certificate, against every kind of claim. table.py is the overview."""
