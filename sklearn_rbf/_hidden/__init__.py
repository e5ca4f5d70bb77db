"""Where units go and how wide they are."""
