"""What each release wrote, which every later one must read. An archive is never changed once it is released."""
