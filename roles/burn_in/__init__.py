"""Acceptance jobs for `verify --burn-in`. It declares nothing."""
