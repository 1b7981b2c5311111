"""Everything that this machine can prove, in one run, with a receipt."""
