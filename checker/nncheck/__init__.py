"""The certificate checker. It uses the standard library only; see `nncheck.checking`."""
