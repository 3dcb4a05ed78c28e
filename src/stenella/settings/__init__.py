"""What a user can set, checked on entry. Settings are in seconds, hertz and metres."""
