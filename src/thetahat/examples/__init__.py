"""The worked problems that `thetahat example` runs."""
