"""What several families of algorithms share, where it needs the meaning of features or classes."""
