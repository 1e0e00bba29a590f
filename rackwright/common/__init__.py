"""What every layer uses: errors for the user, hostlists, and safe writes."""
