"""What the cross-validated searches share."""
